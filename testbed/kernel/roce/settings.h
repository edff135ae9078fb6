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

#define ROCE_FINE	  (1LL << 16) /* the parts of a byte in a window */
#define ROCE_WIDEST	  (1LL << 56) /* window, in those parts */
#define ROCE_LONGEST_RTT  (1LL << 44)
#define ROCE_MOST_PATHS	  65535
#define ROCE_LONGEST_TIME (1LL << 60)

enum roce_recovery { ROCE_GO_BACK_N, ROCE_SELECTIVE_REPEAT, ROCE_UET, ROCE_RECOVERIES };
enum roce_control_kind { ROCE_NO_CONTROL, ROCE_DCQCN, ROCE_SWIFT, ROCE_NSCC, ROCE_CONTROLS };
enum uet_balance { UET_IN_TURN, UET_OBLIVIOUS, UET_REPS, UET_BALANCES };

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

/* The delays of a control that sets a window by them. Queueing is a round trip less the base. */
struct roce_delay_settings {
	s64 base_rtt; /* to begin with. A shorter round trip replaces it, down to the least. */
	s64 least_base_rtt;
	s64 rerouted_base_rtt; /* to begin again with after a reroute */
	s64 site_rtt;
	s64 target; /* for queueing */
	s64 grain;  /* what shrunk packets add to a round trip */
};

/* Gains are in ROCE_FINE parts of a byte, for each round trip. */
struct roce_swift_settings {
	s64 packet; /* one of production's, in the same parts */
	s64 gain;
	s64 range; /* what the target grows by as the rate falls */
	s64 beta;
	s64 max_cut;
};

struct uet_nscc_settings {
	s64 gain; /* MSS times the scale a */
	s64 periodic_gain;
	s64 fast_gain; /* out of ROCE_ONE */
	s64 reference_rtt;
	s64 idle_delay;
	s64 damping; /* is added to the delay that a decrease is divided by */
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
	s64 reordering; /* the time by which switches may let a packet overtake one of its path */
	s64 balance;
	s64 freeze; /* how long REPS keeps to known paths after a timeout */
	struct roce_delay_settings delay;
	struct roce_swift_settings swift;
	struct uet_nscc_settings nscc;
};

static inline s64 roce_min(s64 a, s64 b)
{
	return a < b ? a : b;
}

static inline s64 roce_max(s64 a, s64 b)
{
	return a > b ? a : b;
}

/* @value * @above / @below, but at most @most */
static inline s64 roce_scaled(s64 value, s64 above, s64 below, s64 most)
{
	if ((unsigned __int128)value * above >= (unsigned __int128)most * below)
		return most;
	return host_mul_div(value, above, below);
}

/* SplitMix64, as a fraction of ROCE_ONE */
static inline u64 roce_draw(u64 *state)
{
	u64 z = *state += 0x9e3779b97f4a7c15ULL;

	z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ULL;
	z = (z ^ z >> 27) * 0x94d049bb133111ebULL;
	return (z ^ z >> 31) >> 32;
}

/* The rest of the library relies on settings that have passed this. */
bool roce_settings_are_valid(const struct roce_settings *settings);

#endif
