/* SPDX-License-Identifier: GPL-2.0-only */
/* The receiving end of a reliable connection: ordering, ACKs and NAKs. */
#ifndef ROCE_RECEIVER_H
#define ROCE_RECEIVER_H

#include "deque.h"
#include "frames.h"
#include "settings.h"

/* A selective NAK's message number says how far ahead a packet is, and above that its attempt. */
#define ROCE_MOST_AHEAD (1 << 21)

struct roce_receiver {
	s64 expected;
	s64 delivered_bytes;
	s64 writes;
	bool selective;
	bool nak_sent;
	bool no_memory;
	struct deque early; /* from `expected` on, by PSN */
	/* Ultra Ethernet's */
	s64 ack_every;
	s64 received_bytes, early_packets, trims;
	s64 unreported, first_unreported, last_unreported; /* packets that no ACK has covered */
	bool asked; /* for an ACK, which is due again once the gaps have closed */
};

void roce_receiver_init(struct roce_receiver *receiver, const struct roce_settings *settings);
void roce_receiver_release(struct roce_receiver *receiver);
bool roce_receiver_has(const struct roce_receiver *receiver, s64 psn);
/* Places a packet that is @ahead of the expected one. Returns false if there is no memory. */
bool roce_receiver_place(struct roce_receiver *receiver, const struct roce_packet *packet,
			 u32 ahead);
/* Takes a data packet. Returns true if @reply is to be sent. */
bool roce_receiver_on_data(struct roce_receiver *receiver, const struct roce_packet *packet,
			   struct roce_packet *reply);

#endif
