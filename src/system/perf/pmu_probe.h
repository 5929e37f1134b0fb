/* Tries the cycle counter out. A hypervisor can offer one that opens, and then never raises an interrupt. */
#pragma once

enum pmu_state {
	/* The kernel does not let us open the event. */
	PMU_ABSENT,
	/* It opens, but takes no sample. */
	PMU_SILENT,
	PMU_WORKS,
};

struct pmu_probe {
	enum pmu_state state;
	/* The speed of the CPU that we ran on, or a typical one. */
	double cycles_per_ns;
};

/* Spins for about 3 ms, or for up to 50 ms where no sample comes. */
struct pmu_probe pmu_probe_cycles(void);
