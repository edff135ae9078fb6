// SPDX-License-Identifier: GPL-2.0-only
/*
 * The rings that the NIC shares with its owner: taking work requests, and writing completions and
 * logs. The owner can write anything to this memory, so all that is read from it is checked.
 */
#include "nic/nic.h"

DECLARE_WAIT_QUEUE_HEAD(nic_owner);

static u64 unread(enum nic_ring ring)
{
	return nic->positions[ring] - smp_load_acquire(&nic->shared->rings[ring].read);
}

static bool is_half_full(enum nic_ring ring)
{
	return unread(ring) > NIC_RING_ROWS / 2;
}

bool nic_has_news(void)
{
	return unread(NIC_COMPLETIONS) || is_half_full(NIC_RTTS) || is_half_full(NIC_DEPARTURES);
}

static void append(enum nic_ring ring, void *rows, const void *row, size_t size, bool urgent)
{
	u64 *written = &nic->positions[ring];

	if (unread(ring) >= NIC_RING_ROWS) {
		nic->shared->lost_rows++;
		return;
	}
	memcpy(rows + *written % NIC_RING_ROWS * size, row, size);
	smp_store_release(&nic->shared->rings[ring].written, ++*written);
	if (urgent || is_half_full(ring))
		wake_up(&nic_owner);
}

void nic_complete(s64 index, enum nic_outcome outcome, s64 value, u64 now)
{
	struct nic_completion row = { now - nic->origin, index, outcome, value };

	append(NIC_COMPLETIONS, nic->shared->completions, &row, sizeof(row), true);
}

void nic_log_arrival(const struct nic_queue_pair *pair, u64 now)
{
	struct nic_completion row = { now - nic->origin, pair->given.index, NIC_ARRIVED,
				      pair->receiver.delivered_bytes };

	append(NIC_COMPLETIONS, nic->shared->completions, &row, sizeof(row),
	       row.value >= pair->wake_from);
}

void nic_log_rtt(const struct nic_queue_pair *pair, s64 rtt, u64 now)
{
	struct nic_rtt row = { now - nic->origin, pair->given.flow, rtt };

	if (row.flow >= 0)
		append(NIC_RTTS, nic->shared->rtts, &row, sizeof(row), false);
}

void nic_log_departure(const struct nic_queue_pair *pair, s64 last, bool final, u64 now)
{
	struct nic_departure row = {
		.stream = pair->given.stream,
		.last = last,
		.time = now - nic->origin,
		.final = final,
		.held = pair->sender.pacer.held,
		.recovering = pair->sender.pacer.recovering,
	};

	append(NIC_DEPARTURES, nic->shared->departures, &row, sizeof(row), false);
}

/* Returns false if the request is not valid. */
static bool carry_out(const struct nic_request *request, u64 now)
{
	struct nic_queue_pair *pair;

	if (request->index < 0 || request->index >= nic->pair_count)
		return false;
	pair = nic->pairs[request->index];
	if (!pair)
		return false;
	switch (request->opcode) {
	case NIC_WRITE:
		if (request->value <= 0 || request->value > NIC_LONGEST_MESSAGE)
			return false;
		roce_sender_post(&pair->sender, now, request->value);
		break;
	case NIC_STOP:
		if (request->value & ~1)
			return false;
		roce_sender_stop(&pair->sender, ROCE_STOPPED);
		if (request->value)
			nic_log_departure(pair, pair->receiver.delivered_bytes, true, now);
		break;
	case NIC_TIMEOUT:
		if (request->value <= 0 || request->value > ROCE_LONGEST_TIME)
			return false;
		pair->given.settings.retry.timeout = request->value;
		break;
	case NIC_WAKE_FROM:
		if (request->value < 0)
			return false;
		pair->wake_from = request->value;
		return true;
	default:
		return false;
	}
	nic_refresh(pair, now);
	return true;
}

void nic_take_requests(u64 now)
{
	u64 written = smp_load_acquire(&nic->shared->rings[NIC_REQUESTS].written);
	u64 *read = &nic->positions[NIC_REQUESTS];

	if (written - *read > NIC_RING_ROWS) {
		nic_complete(-1, NIC_REFUSED, -1, now);
		*read = written;
	}
	for (; *read != written; ++*read) {
		const struct nic_request *shared = &nic->shared->requests[*read % NIC_RING_ROWS];
		struct nic_request request = { READ_ONCE(shared->opcode), READ_ONCE(shared->index),
					       READ_ONCE(shared->value) };

		if (!carry_out(&request, now))
			nic_complete(request.index, NIC_REFUSED, request.opcode, now);
	}
	smp_store_release(&nic->shared->rings[NIC_REQUESTS].read, written);
	nic->shared->now = now - nic->origin;
}
