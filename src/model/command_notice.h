/* The notice by which a recording says that it ended before its launched command. Readers compare the whole text. */
#pragma once

#define COMMAND_STILL_RUNNING_NOTICE "the command was still running when the recording ended"
