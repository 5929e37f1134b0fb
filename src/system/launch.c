#include "system/launch.h"

#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/array.h"
#include "base/cleanup.h"

void inherited_state_save(struct inherited_state *inheritance)
{
	pthread_sigmask(SIG_SETMASK, NULL, &inheritance->blocked_signals);
	getrlimit(RLIMIT_NOFILE, &inheritance->open_files);
}

static void set_variable(ARRAY(char *) *environment, const char *assignment)
{
	size_t prefix_length = strcspn(assignment, "=") + 1;
	FOR_EACH(entry, *environment) {
		if (strncmp(*entry, assignment, prefix_length) == 0) {
			free(*entry);
			*entry = copy_string(assignment);
			return;
		}
	}
	arrput(*environment, copy_string(assignment));
}

/* The command's environment, ending in NULL. The caller frees it with strings_free(). */
static ARRAY(char *) build_environment(ARRAY(char *const) variables, const struct user *user)
{
	ARRAY(char *) environment = NULL;
	for (char **entry = environ; *entry; entry++)
		arrput(environment, copy_string(*entry));
	FOR_EACH(variable, variables)
		set_variable(&environment, *variable);
	/* sudo set these variables to root's values. */
	const char *const identity[][2] = { { "HOME", user->home }, { "USER", user->name }, { "LOGNAME", user->name } };
	for (size_t i = 0; user->name && i < COUNT_OF(identity); i++) {
		AUTO_FREE char *assignment = format_string("%s=%s", identity[i][0], identity[i][1]);
		set_variable(&environment, assignment);
	}
	arrput(environment, NULL);
	return environment;
}

/* Other threads may have held locks at the time of the fork, so this function must not allocate memory. */
static _Noreturn void run_child(int socket, const char *const *arguments, char **environment, const struct user *user,
                                const struct inherited_state *inheritance)
{
	char released;
	if (read(socket, &released, 1) != 1)
		_exit(127);
	setrlimit(RLIMIT_NOFILE, &inheritance->open_files);
	/* spperf ignores SIGXFSZ for writing its own output, and an ignored signal would stay ignored after exec. */
	signal(SIGXFSZ, SIG_DFL);
	pthread_sigmask(SIG_SETMASK, &inheritance->blocked_signals, NULL);
	if (user_become(user))
		execvpe(arguments[0], (char *const *)arguments, environment);
	int failure = errno;
	send(socket, &failure, sizeof(failure), MSG_NOSIGNAL);
	_exit(127);
}

struct error *launch_prepare(struct launch *launch, const char *const *arguments, ARRAY(char *const) variables,
                             const struct user *user, const struct inherited_state *inheritance)
{
	int sockets[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) < 0)
		return error_from_errno("cannot run %s", arguments[0]);
	AUTO_CLOSE int ours = sockets[0];
	AUTO_CLOSE int theirs = sockets[1];
	/* If SIGCHLD were ignored, the kernel would discard the command's exit status. */
	signal(SIGCHLD, SIG_DFL);
	ARRAY(char *) environment = build_environment(variables, user);
	pid_t pid = fork();
	if (pid == 0) {
		close(ours);
		run_child(theirs, arguments, environment, user, inheritance);
	}
	strings_free(environment);
	if (pid < 0)
		return error_from_errno("cannot run %s", arguments[0]);
	*launch = (struct launch){ .pid = pid, .socket = take_fd(&ours), .program = arguments[0], .user = user };
	return NULL;
}

struct error *launch_release(struct launch *launch)
{
	AUTO_CLOSE int socket = take_fd(&launch->socket);
	int failure;
	/* A successful exec closes the child's end of the socket. After a failure, the child sends its errno. */
	if (send(socket, "", 1, MSG_NOSIGNAL) != 1 ||
	    recv(socket, &failure, sizeof(failure), MSG_WAITALL) != sizeof(failure))
		return NULL;
	launch_wait(launch);
	errno = failure;
	struct error *error = error_from_errno("cannot run %s", launch->program);
	if (failure == ENOENT && !strchr(launch->program, '/'))
		return error_remedy(error, "it is not on PATH, which sudo resets: give its path");
	return user_explain_denial(launch->user, error_remedy(error, "check the path and its permissions"));
}

void launch_cancel(struct launch *launch)
{
	if (!launch->pid || launch->socket < 0)
		return;
	cleanup_fd(&launch->socket);
	launch_wait(launch);
}

int launch_wait(struct launch *launch)
{
	int status = 0;
	waitpid(launch->pid, &status, 0);
	launch->pid = 0;
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
