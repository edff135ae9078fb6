// SPDX-License-Identifier: GPL-2.0-only
/*
 * Deciding which ECN marks draw a CNP: the first at once, and then at most one in an interval.
 *
 * A queue pair's own notifier answers the marks of an interval at its end. A port's notifier does
 * not remember whose they were, so they go unanswered.
 */
#include "notifier.h"

#define WHOLE	     65536
#define LONGEST_SPAN (1LL << 46)

/* 2^(weight/6), in 1/65536 */
static s64 marks_of(u8 weight)
{
	static const s64 sixths[] = { 65536, 73562, 82570, 92682, 104032, 116772 };

	return sixths[weight % 6] << weight / 6;
}

/*
 * A shrunk packet's mark stands for many, which came one by one since the last packet. So its CNP
 * says how many more those would have drawn, and how far apart. A pause is not part of that time,
 * so the shorter of the last two gaps counts.
 */
static struct roce_packet cnp_for(struct roce_notifier *notifier, s64 interval, s64 now, u8 weight)
{
	s64 gap = notifier->has_seen_a_mark ? roce_min(now - notifier->last_mark, LONGEST_SPAN) : 0;
	s64 span = roce_min(gap, notifier->last_gap);
	s64 drawn = roce_min(marks_of(weight), span * WHOLE / roce_max(interval, 1));
	s64 due = notifier->cnps_due + roce_max(drawn, WHOLE), count = due / WHOLE;

	notifier->has_seen_a_mark = true;
	notifier->last_mark = now;
	notifier->last_gap = gap;
	notifier->cnps_due = due % WHOLE;
	return (struct roce_packet){
		.opcode = ROCE_CNP,
		.psn = count - 1,
		.extension = count > 1 ? roce_min(span / count, 0xffffffff) : 0,
	};
}

bool roce_notifier_on_mark(struct roce_notifier *notifier,
			   const struct roce_dcqcn_settings *settings, s64 now, u8 weight,
			   struct roce_packet *cnp)
{
	*cnp = cnp_for(notifier, settings->cnp_interval, now, weight);
	if (notifier->owes_cnp || now < notifier->quiet_until) {
		notifier->owes_cnp = !settings->cnps_per_port;
		return false;
	}
	notifier->quiet_until = now + settings->cnp_interval;
	return true;
}

s64 roce_notifier_deadline(const struct roce_notifier *notifier)
{
	return notifier->owes_cnp ? notifier->quiet_until : ROCE_NEVER;
}

bool roce_notifier_on_time(struct roce_notifier *notifier,
			   const struct roce_dcqcn_settings *settings, s64 now,
			   struct roce_packet *cnp)
{
	if (roce_notifier_deadline(notifier) > now)
		return false;
	notifier->owes_cnp = false;
	notifier->quiet_until += settings->cnp_interval;
	*cnp = (struct roce_packet){ .opcode = ROCE_CNP };
	return true;
}
