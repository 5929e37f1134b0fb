/*
 * The program from which tests/fuzz/make_binary_seeds.sh builds the seeds of the ELF and DWARF fuzzers. It is never
 * run. It needs no headers, so that it builds for any architecture and stays small, and it compiles as C and as C++.
 */
#define INLINED static inline __attribute__((always_inline))

#ifdef __cplusplus
extern "C" {
#endif
void *mmap(void *address, unsigned long size_bytes, int protection, int flags, int fd, long offset);
int mprotect(void *address, unsigned long size_bytes, int protection);
__attribute__((cold)) void complain(int value);
void _start(void);
#ifdef __cplusplus
}
#endif

volatile int counter;

INLINED void inner(int value)
{
	/* The cold branch gives the inlined call more than one address range. */
	if (counter == value)
		complain(counter);
	counter += value;
}

INLINED void middle(int value)
{
	for (int i = 0; i < value; i++)
		inner(i);
}

static __attribute__((noinline)) void hidden(int value)
{
	middle(value);
	counter = 1;
}

void outer(int value);

/* Only a jump, like the exported functions of the vDSO. */
void outer(int value)
{
	hidden(value);
}

#ifdef __cplusplus
namespace shop
{
namespace
{
struct Till {
	__attribute__((always_inline)) void count(int value)
	{
		inner(value);
	}
};
} // namespace

template <int Size> __attribute__((noinline)) void weigh()
{
	Till().count(Size);
}

void pay(int amount)
{
	[&]() __attribute__((always_inline))
	{
		counter = amount;
	}
	();
	weigh<3>();
}
} // namespace shop
#endif

#ifdef __EXCEPTIONS
static void release(int *value)
{
	counter = *value;
}

/* The cleanup gives this function's unwind data a personality routine and a pointer to language-specific data. */
void guarded(void)
{
	__attribute__((cleanup(release))) int value = counter;
	complain(value);
}
#endif

#ifdef DEFINE_IMPORTS
void complain(int value)
{
	counter = -value;
}

static void (*choose(void))(int)
{
	return outer;
}

void indirect(int value) __attribute__((ifunc("choose")));

void _start(void)
{
	indirect(1);
}
#else
void _start(void)
{
	/* A USDT probe with a semaphore, as <sys/sdt.h> would write it. */
	__asm__ volatile(
		"990: nop\n"
		".pushsection .note.stapsdt,\"\",%note\n.balign 4\n.4byte 8, 992f-991f, 3\n.asciz \"stapsdt\"\n"
		"991: .8byte 990b, 994f, 993f\n.asciz \"shop\", \"sale\", \"-4@5\"\n992: .balign 4\n"
		".section .stapsdt.base,\"a\"\n994: .byte 0\n"
		".section .probes,\"aw\"\n.balign 2\n993: .2byte 0\n.popsection");
	/* Executable memory at a fixed address, as in a program that moves its code to huge pages. */
	mprotect(mmap((void *)0x200000, 4096, 3, 0x32, -1, 0), 4096, 5);
	outer(counter);
}
#endif
