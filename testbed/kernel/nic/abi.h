/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * How user space uses the NIC, through /proc/fabric/nic. testbed/linux/fabric_nic.py mirrors it.
 *
 * One process at a time owns the file. It sets the NIC up, maps the shared memory, and creates its
 * queue pairs. From then on it posts work requests and reads completions in rings, as with verbs.
 * Polling the file rings the doorbell, as with AF_XDP, so one system call both posts and waits.
 * Closing the file destroys the queue pairs. Times count from `origin`.
 */
#ifndef NIC_ABI_H
#define NIC_ABI_H

#include <linux/ioctl.h>

#include "roce/frames.h"
#include "roce/settings.h"
#include "uet/frames.h"

#define NIC_MOST_QUEUE_PAIRS (1 << 20)
#define NIC_FIRST_NUMBER     0x100 /* on the wire, of queue pair 0 */
#define NIC_MOST_PORTS	     64	   /* that one queue pair sends through */
#define NIC_LONGEST_MESSAGE  (1LL << 62)

struct nic_setup {
	s64 queue_pairs;
	s64 origin; /* on the monotonic clock */
	u8 templates[ROCE_OPCODES][ROCE_LONGEST_TEMPLATE];
	struct uet_framer uet;
};

/* Both ends of a reliable connection. They share nothing but the frames between them. */
struct nic_create {
	s64 index;
	/* What its rows of the logs are filed under. A flow of -1 logs no round trips or samples.
	 */
	s64 stream;
	s64 flow;
	s64 sampled_from;
	u64 paths; /* the address of settings.paths of struct roce_address */
	struct roce_settings settings;
	struct roce_address replies;
	struct roce_address cnps;
};

/* Which ports a queue pair uses, by their ids. It sends nothing before the first of these. */
struct nic_route {
	s64 index;
	s64 routed;
	u64 reply_port;
	u64 cnp_port;
	u64 ports; /* the address of a u64 for each path, which is 0 for a path not to be used */
};

#define NIC_SETUP    _IOW('F', 1, struct nic_setup)
#define NIC_CREATE   _IOW('F', 2, struct nic_create)
#define NIC_ROUTE    _IOW('F', 3, struct nic_route)
#define NIC_DOORBELL _IO('F', 4)

enum nic_opcode {
	NIC_WRITE,     /* a message of `value` bytes */
	NIC_STOP,      /* if `value` is 1, also log a departure that ends what has arrived */
	NIC_TIMEOUT,   /* change the retransmission timeout to `value` */
	NIC_WAKE_FROM, /* completions of fewer than `value` bytes in all do not end a poll's sleep
			*/
};

struct nic_request {
	s64 opcode;
	s64 index;
	s64 value;
};

enum nic_outcome {
	NIC_ARRIVED, /* a write is complete, and `value` bytes have arrived in all */
	NIC_GAVE_UP,
	NIC_NO_MEMORY,
	NIC_REFUSED, /* a request with the opcode `value` was not valid, and had no effect */
};

struct nic_completion {
	s64 time;
	s64 index;
	s64 outcome;
	s64 value;
};

/* The rows of the two logs, and of /proc/fabric/sender_samples, are those of
 * testbed/contract/records.py. */
struct nic_rtt {
	s64 time, flow, rtt;
};

struct nic_departure {
	s64 stream, last, time, final, held, recovering;
};

struct nic_sample {
	s64 time, flow, rate, window, acknowledged;
};

struct nic_status {
	s64 sent_bytes;
	s64 acknowledged_bytes;
	s64 delivered_bytes;
	s64 round_trip; /* the latest measured, or 0 */
	s64 packets;
	s64 retransmits;
	s64 timeouts;
	s64 naks;
	s64 cnps;
	s64 trims; /* that have reached the receiver */
};

enum nic_ring { NIC_REQUESTS, NIC_COMPLETIONS, NIC_RTTS, NIC_DEPARTURES, NIC_RINGS };

#define NIC_RING_ROWS (1 << 15)

/* The file is readable when there is a completion, or a log is half full. */
struct nic_shared {
	s64 now;       /* at the last poll */
	s64 lost_rows; /* that found their ring full */
	struct {
		u64 written;
		u64 read;
	} rings[NIC_RINGS];
	u64 unused[6];
	struct nic_request requests[NIC_RING_ROWS];
	struct nic_completion completions[NIC_RING_ROWS];
	struct nic_rtt rtts[NIC_RING_ROWS];
	struct nic_departure departures[NIC_RING_ROWS];
	struct nic_status statuses[];
};

#endif
