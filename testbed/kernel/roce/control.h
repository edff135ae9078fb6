/* SPDX-License-Identifier: GPL-2.0-only */
/* What a sender needs from a congestion control. Each is one file, which fills in these hooks. */
#ifndef ROCE_CONTROL_H
#define ROCE_CONTROL_H

#include "settings.h"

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

struct roce_control {
	s64 rate;
	s64 deadline;				/* for on_deadline(), or ROCE_NEVER */
	const struct roce_control_hooks *hooks; /* or NULL, to keep to the line rate */
	const struct roce_settings *settings;
	union {
		struct roce_dcqcn dcqcn;
	};
};

struct roce_control_hooks {
	void (*start)(struct roce_control *control);
	void (*on_cnp)(struct roce_control *control, s64 now);
	/* Called only below the line rate */
	void (*on_sent)(struct roce_control *control, u32 bytes);
	void (*on_deadline)(struct roce_control *control);
};

extern const struct roce_control_hooks roce_dcqcn_hooks;

#endif
