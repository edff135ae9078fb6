/* SPDX-License-Identifier: GPL-2.0-only */
/* What a sender needs from a congestion control. Each is one file, which fills in these hooks. */
#ifndef ROCE_CONTROL_H
#define ROCE_CONTROL_H

#include "settings.h"

#define ROCE_NO_RTT (-1)

struct roce_dcqcn {
	s64 target;
	s64 alpha;
	s64 last_cut;	 /* or ROCE_NEVER */
	s64 cut_at;	 /* for a CNP that came too soon after the last cut, or ROCE_NEVER */
	s64 increase_at; /* or ROCE_NEVER */
	s64 timer_steps;
	s64 byte_steps;
	s64 bytes;
};

/* Windows are in ROCE_FINE parts of a byte. */
struct roce_swift {
	s64 window;
	s64 rtt; /* the latest */
	s64 last_cut;
	s64 before_cut; /* the window then */
};

struct uet_nscc {
	s64 window;
	s64 pending; /* increases that have not been applied yet */
	s64 pending_bytes;
	s64 last_adjusted;
	s64 last_cut;
	s64 mean_delay; /* in 1/256 ns */
	s64 idle_bytes; /* acknowledged in a row without queueing */
	bool racing;
	/* Quick adapt */
	bool armed;
	s64 period_end;
	s64 achieved_bytes;
	s64 bytes_to_ignore;
};

/* What an ACK, a NAK or a timeout tells a control */
struct roce_news {
	s64 bytes; /* that have newly arrived, or that were lost */
	s64 rtt;   /* or ROCE_NO_RTT */
	s64 flying_bytes;
	bool marked;
	bool timed_out;
};

struct roce_control {
	s64 rate;
	s64 window;				/* or 0 */
	s64 base_rtt;				/* of those that go by delay */
	s64 deadline;				/* for on_deadline(), or ROCE_NEVER */
	const struct roce_control_hooks *hooks; /* or NULL, to keep to the line rate */
	const struct roce_settings *settings;
	union {
		struct roce_dcqcn dcqcn;
		struct roce_swift swift;
		struct uet_nscc nscc;
	};
};

/* All but `start` may be NULL. */
struct roce_control_hooks {
	void (*start)(struct roce_control *control);
	void (*on_cnp)(struct roce_control *control, s64 now);
	void (*on_ack)(struct roce_control *control, s64 now, const struct roce_news *news);
	void (*on_loss)(struct roce_control *control, s64 now, const struct roce_news *news);
	/* Called only below the line rate */
	void (*on_sent)(struct roce_control *control, u32 bytes);
	void (*on_deadline)(struct roce_control *control);
};

extern const struct roce_control_hooks roce_dcqcn_hooks, roce_swift_hooks, uet_nscc_hooks;

/* Gives the queueing in a round trip, and lowers the base to it if it is shorter. */
static inline s64 roce_queueing(struct roce_control *control, s64 rtt)
{
	control->base_rtt =
		roce_max(roce_min(control->base_rtt, rtt), control->settings->delay.least_base_rtt);
	return roce_min(roce_max(rtt - control->base_rtt, 0), ROCE_LONGEST_RTT);
}

/* The window that the line rate fills in this time, in ROCE_FINE parts of a byte */
static inline s64 roce_window_for(const struct roce_control *control, s64 time)
{
	return roce_scaled(control->settings->line_rate, time * (ROCE_FINE >> 9), 1000000000 >> 9,
			   ROCE_WIDEST);
}

/* Sets the rate that spreads a window over this time. */
static inline void roce_pace(struct roce_control *control, s64 window, s64 time)
{
	s64 full = roce_window_for(control, time) + 1;

	control->rate = roce_max(roce_scaled(ROCE_LINE_RATE, window, full, ROCE_LINE_RATE), 1);
}

#endif
