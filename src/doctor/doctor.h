/* The checks of `spperf doctor`: what a recording can see of this machine and of a process, and how to see more. */
#pragma once

#include "doctor/findings.h"
#include "doctor/machine.h"
#include "doctor/process.h"
