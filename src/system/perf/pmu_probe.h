/* Tests whether sampling the cycle counter works. A hypervisor may offer a counter that opens but never interrupts. */
#pragma once

enum pmu_state {
	/* The kernel does not let us open the event. */
	PMU_ABSENT,
	/* The event opens, but produces no samples. */
	PMU_SILENT,
	PMU_WORKS,
};

struct pmu_probe {
	enum pmu_state state;
	/* The measured speed of the CPU that ran the test, or a typical speed if it could not be measured. */
	double cycles_per_ns;
};

/* Spins on the calling thread for about 3 ms, or for up to 50 ms if no sample arrives. */
struct pmu_probe pmu_probe_cycles(void);
