/* SPDX-License-Identifier: GPL-2.0-only */
/* DCQCN's notification point, for one queue pair or for a whole port. It starts as zeros. */
#ifndef ROCE_NOTIFIER_H
#define ROCE_NOTIFIER_H

#include "frames.h"
#include "settings.h"

struct roce_notifier {
	s64 quiet_until;
	s64 last_mark;
	s64 last_gap;
	u32 cnps_due; /* the fraction of a CNP that is carried over, in 1/65536 */
	bool has_seen_a_mark;
	bool owes_cnp; /* for a mark that came while it was quiet */
};

/* Takes an ECN mark. Returns true if @cnp is to be sent now. */
bool roce_notifier_on_mark(struct roce_notifier *notifier,
			   const struct roce_dcqcn_settings *settings, s64 now, u8 weight,
			   struct roce_packet *cnp);
s64 roce_notifier_deadline(const struct roce_notifier *notifier);
/* Returns true if @cnp is to be sent now, for marks that had to wait. */
bool roce_notifier_on_time(struct roce_notifier *notifier,
			   const struct roce_dcqcn_settings *settings, s64 now,
			   struct roce_packet *cnp);

#endif
