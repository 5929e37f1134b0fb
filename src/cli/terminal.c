#include "cli/terminal.h"

#include <string.h>
#include <sys/ioctl.h>
#include <unistr.h>
#include <uniwidth.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

#define ERASE_LINE "\r\033[K"
#define DEFAULT_WIDTH 80
#define PROGRESS_DELAY_NS NS_PER_SECOND
#define PROGRESS_INTERVAL_NS (100 * NS_PER_MS)

bool is_terminal(FILE *stream)
{
	return isatty(fileno(stream));
}

static bool takes_escapes(FILE *stream)
{
	return is_terminal(stream) && strcmp(getenv("TERM") ?: "", "dumb") != 0;
}

unsigned terminal_width(FILE *stream)
{
	struct winsize size;
	if (ioctl(fileno(stream), TIOCGWINSZ, &size) != 0)
		return 0;
	unsigned long columns = strtoul(getenv("COLUMNS") ?: "", NULL, 10);
	return columns && columns <= UINT16_MAX ? (unsigned)columns : size.ws_col ?: DEFAULT_WIDTH;
}

bool terminal_has_colour(FILE *stream)
{
	return takes_escapes(stream) && !*(getenv("NO_COLOR") ?: "");
}

/* Frees `text`. It uses a single fprintf(), so that the lines of two threads cannot mix. */
static void print_prefixed(const char *prefix, char *text)
{
	AUTO_FREE char *line = text_printable(text, strlen(text));
	free(text);
	fprintf(stderr, "%s%s%s\n", takes_escapes(stderr) ? ERASE_LINE : "", prefix, line);
}

void print_line(const char *format, ...)
{
	print_prefixed("", FORMAT_ARGUMENTS(format));
}

void print_notice(const char *format, ...)
{
	print_prefixed("spperf: ", FORMAT_ARGUMENTS(format));
}

void print_warning(const char *format, ...)
{
	print_prefixed("spperf: warning: ", FORMAT_ARGUMENTS(format));
}

/* The length in bytes of the longest prefix of valid UTF-8 text that fits in `columns`. */
static int length_within(const char *text, int columns)
{
	const uint8_t *at = (const uint8_t *)text;
	ucs4_t character;
	for (const uint8_t *next; (next = u8_next(&character, at)) && (columns -= uc_width(character, "UTF-8")) >= 0;)
		at = next;
	return (int)((const char *)at - text);
}

void print_status(const char *format, ...)
{
	if (!takes_escapes(stderr))
		return;
	AUTO_FREE char *text = FORMAT_ARGUMENTS(format);
	AUTO_FREE char *line = text_printable(text, strlen(text));
	fprintf(stderr, ERASE_LINE "%.*s", length_within(line, (int)terminal_width(stderr) - 1), line);
}

void clear_status(void)
{
	if (takes_escapes(stderr))
		fputs(ERASE_LINE, stderr);
}

struct progress progress_begin(const char *label)
{
	return (struct progress){ .label = label, .next_draw_ns = monotonic_ns() + PROGRESS_DELAY_NS };
}

void progress_update(void *progress_pointer, double share)
{
	struct progress *progress = progress_pointer;
	uint64_t now_ns = monotonic_ns();
	if (share >= 1) {
		progress_end(progress);
	} else if (now_ns >= progress->next_draw_ns) {
		print_status("%s... %d%%", progress->label, (int)(100 * share));
		progress->next_draw_ns = now_ns + PROGRESS_INTERVAL_NS;
		progress->drawn = true;
	}
}

void progress_end(struct progress *progress)
{
	if (progress->drawn)
		clear_status();
	progress->drawn = false;
}
