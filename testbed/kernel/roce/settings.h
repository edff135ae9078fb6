/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The settings of one queue pair. This folder is the RoCE protocol as a plain C library: it takes
 * the time and packets' fields, and gives packets' fields. Whoever builds it provides "host.h",
 * with integer types and memory. testbed/lab/nic/roce is the same protocol in Python.
 *
 * Sizes are in bytes and times in nanoseconds. There is no floating point in a kernel, so a rate is
 * a share of the line rate, out of ROCE_LINE_RATE, and other fractions are out of ROCE_ONE.
 */
#ifndef ROCE_SETTINGS_H
#define ROCE_SETTINGS_H

#include "host.h"

#define ROCE_NEVER     ((s64)(~0ULL >> 1))
#define ROCE_LINE_RATE (1ULL << 48)
#define ROCE_ONE       (1ULL << 32)

#define ROCE_MOST_PATHS	  65535
#define ROCE_LONGEST_TIME (1LL << 60)

enum roce_recovery { ROCE_GO_BACK_N, ROCE_SELECTIVE_REPEAT, ROCE_RECOVERIES };
enum roce_control_kind { ROCE_NO_CONTROL, ROCE_DCQCN, ROCE_CONTROLS };

struct roce_retry_settings {
	s64 timeout; /* the first wait; each timeout doubles it */
	s64 longest_timeout;
	s64 retries;	   /* give up at the next timeout after this many in a row, */
	s64 give_up_after; /* or, if this is not 0, after this long without progress */
};

struct roce_dcqcn_settings {
	s64 g;
	s64 cnp_interval;
	s64 cnps_per_port; /* all queue pairs of a port share the interval */
	s64 cut_interval;
	s64 alpha_timer;
	s64 increase_timer;
	s64 byte_counter;
	s64 fast_recovery_steps;
	s64 additive_increase;
	s64 hyper_increase;
	s64 min_rate;
	s64 max_cut;
	s64 clamp_target;
};

struct roce_settings {
	s64 path_mtu;
	s64 ack_every;
	s64 window; /* or 0 */
	s64 paths;
	s64 recovery;
	s64 control;
	s64 first_psn;
	s64 line_rate; /* in bytes per second */
	struct roce_retry_settings retry;
	struct roce_dcqcn_settings dcqcn;
};

static inline s64 roce_min(s64 a, s64 b)
{
	return a < b ? a : b;
}

static inline s64 roce_max(s64 a, s64 b)
{
	return a > b ? a : b;
}

/* The rest of the library relies on settings that have passed this. */
bool roce_settings_are_valid(const struct roce_settings *settings);

#endif
