// SPDX-License-Identifier: GPL-2.0-only
/* Pacing. A frame lasts only tens of nanoseconds, so fractions of one are carried over. */
#include "pacer.h"

#define FRACTION_BITS 28
#define LONGEST_GAP   (1LL << 56)

/* How long @bytes take, given and leaving a fraction of a nanosecond */
static s64 time_of(u32 bytes, s64 byte_time, s64 *fraction)
{
	unsigned __int128 time = (unsigned __int128)byte_time * bytes + *fraction;

	*fraction = time & ((1 << FRACTION_BITS) - 1);
	return time >> FRACTION_BITS;
}

void roce_pacer_init(struct roce_pacer *pacer, s64 line_rate)
{
	s64 byte_time = (1000000000LL << FRACTION_BITS) / line_rate;

	*pacer = (struct roce_pacer){
		.rate = ROCE_LINE_RATE,
		.byte_time = byte_time,
		.line_byte_time = byte_time,
	};
}

void roce_pacer_set_rate(struct roce_pacer *pacer, s64 rate, s64 time)
{
	if (rate == pacer->rate)
		return;
	if (pacer->next > time)
		pacer->next =
			time + roce_scaled(pacer->next - time, pacer->rate, rate, LONGEST_GAP);
	pacer->rate = rate;
	pacer->byte_time = roce_scaled(pacer->line_byte_time, ROCE_LINE_RATE, rate, ROCE_NEVER);
}

void roce_pacer_on_sent(struct roce_pacer *pacer, s64 now, u32 line_bytes, bool again)
{
	s64 due = roce_pacer_due(pacer), idle_from = roce_max(pacer->line_free, pacer->busy_since);
	s64 gap = time_of(line_bytes, pacer->byte_time, &pacer->next_fraction);

	/* Waiting for its turn at the port must not lower the rate, so up to one gap is made up. */
	pacer->next = (pacer->rate == ROCE_LINE_RATE ? now : roce_max(due, now - gap)) + gap;
	pacer->line_free =
		now + time_of(line_bytes, pacer->line_byte_time, &pacer->line_free_fraction);
	if (again) {
		pacer->recovering += roce_max(pacer->line_free - idle_from, 0);
	} else {
		pacer->recovering += roce_max(pacer->routed_since - idle_from, 0);
		pacer->held += roce_max(due - roce_max(idle_from, pacer->routed_since), 0);
	}
}
