// SPDX-License-Identifier: GPL-2.0-only
/* The NIC's part of a sample: each running flow's rate, window and acknowledged bytes. */
#include "nic/nic.h"
#include "snapshot.h"

/* The queue pairs of one flow stand side by side, and share a row. */
void nic_sample(struct snapshot *rows, u64 now)
{
	struct nic_sample row = { .time = now - nic->origin, .flow = -1 };
	s64 index;

	for (index = 0; index < nic->pair_count; index++) {
		const struct nic_queue_pair *pair = nic->pairs[index];

		if (!pair || pair->given.flow < 0 || pair->given.sampled_from > row.time ||
		    pair->sender.state != ROCE_RUNNING)
			continue;
		if (pair->given.flow != row.flow) {
			if (row.flow >= 0)
				snapshot_add(rows, &row, sizeof(row));
			row.flow = pair->given.flow;
			row.rate = row.acknowledged = 0;
			row.window = pair->sender.control.window ? 0 : -1;
		}
		row.rate += mul_u64_u64_shr(pair->given.settings.line_rate,
					    pair->sender.control.rate, ilog2(ROCE_LINE_RATE));
		row.window += pair->sender.control.window;
		row.acknowledged += pair->sender.acknowledged_bytes;
	}
	if (row.flow >= 0)
		snapshot_add(rows, &row, sizeof(row));
}
