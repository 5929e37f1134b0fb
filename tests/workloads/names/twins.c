/*
 * Two functions with the same machine code, which a linker or gcc can fold into one. Each inlines a helper of its own.
 * `release` is a true alias of a third function. LINKAGE is empty or `static`.
 */
static inline __attribute__((always_inline)) long weigh_parcels(long count)
{
	long total = 1;
	for (long step = 0; step < count; step++)
		total = total * total + step;
	return total;
}

static inline __attribute__((always_inline)) long weigh_mail(long count)
{
	long total = 1;
	for (long step = 0; step < count; step++)
		total = total * total + step;
	return total;
}

LINKAGE __attribute__((noinline)) long ship_parcels(long count)
{
	return weigh_parcels(count);
}

LINKAGE __attribute__((noinline)) long ship_mail(long count)
{
	return weigh_mail(count);
}

long return_to_pool(long count);

__attribute__((noinline)) long return_to_pool(long count)
{
	return count * 7;
}

long release(long count) __attribute__((alias("return_to_pool")));

int main(int argument_count, __attribute__((unused)) char **arguments)
{
	return (int)(ship_parcels(argument_count) + ship_mail(argument_count + 1) + release(argument_count));
}
