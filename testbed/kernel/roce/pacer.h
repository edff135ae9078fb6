/* SPDX-License-Identifier: GPL-2.0-only */
/* When a sender's next packet may leave, and where its time has gone. */
#ifndef ROCE_PACER_H
#define ROCE_PACER_H

#include "settings.h"

struct roce_pacer {
	s64 next;
	s64 next_fraction;
	s64 rate;
	s64 byte_time; /* at that rate */
	s64 line_byte_time;
	s64 able_since; /* when the sender last came to have a packet that it may send */

	s64 busy_since;	  /* when a message was last posted with nothing else waiting */
	s64 routed_since; /* when it last got a route after having none */
	s64 line_free;	  /* when the last packet had wholly left */
	s64 line_free_fraction;
	s64 held;	/* the total of the gaps that the rate or the window imposed */
	s64 recovering; /* the total time of resent packets, of the waits before them, and without a
			   route */
};

void roce_pacer_init(struct roce_pacer *pacer, s64 line_rate);
/* Changes the rate at @time. What is left of the present gap changes with it. */
void roce_pacer_set_rate(struct roce_pacer *pacer, s64 rate, s64 time);
void roce_pacer_on_sent(struct roce_pacer *pacer, s64 now, u32 line_bytes, bool again);

/* At the line rate, the port itself paces. */
static inline s64 roce_pacer_due(const struct roce_pacer *pacer)
{
	if (pacer->rate == ROCE_LINE_RATE)
		return pacer->able_since;
	return roce_max(pacer->next, pacer->able_since);
}

#endif
