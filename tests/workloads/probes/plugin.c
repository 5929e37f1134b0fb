/*
 * For tests that probe a library loaded with dlopen(). With -DLIBRARY, this is the library, whose only function is
 * plugin_work(). Otherwise it is the program `plugin LIBRARY`, which loads the library and at once calls that function
 * twice.
 */
#include <dlfcn.h>
#include <unistd.h>

#ifdef LIBRARY
int plugin_work(void);

int plugin_work(void)
{
	return 0;
}
#else
int main(int count, char **arguments)
{
	int (*work)(void) = (int (*)(void))dlsym(dlopen(arguments[count - 1], RTLD_NOW), "plugin_work");
	return work() + work() + usleep(1);
}
#endif
