/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What user space sends and reads. testbed/linux/fabric_qdisc.py mirrors it.
 * Sizes are in bytes, rates in bytes per second and times in nanoseconds.
 */
#ifndef FABRIC_ABI_H
#define FABRIC_ABI_H

#include <linux/types.h>

#define FABRIC_MAX_CLASSES 8

enum {
	TCA_FABRIC_UNSPEC,
	TCA_FABRIC_PORT,    /* struct fabric_port_opt */
	TCA_FABRIC_CLASSES, /* an array of struct fabric_class_opt */
	__TCA_FABRIC_MAX
};

/* A host's port: it holds packets until their time stamps, and never pushes back. */
#define FABRIC_PORT_HOST BIT(0)
/* Pick the class by DSCP, and not by skb->priority. */
#define FABRIC_PORT_BY_DSCP BIT(1)
/* The link is dead: send into it whatever the peer last said. */
#define FABRIC_PORT_CUT	  BIT(2)
#define FABRIC_PORT_FLAGS (BIT(3) - 1)

struct fabric_port_opt {
	__u64 id;
	__u64 peer_id;	 /* the port at the far end, or 0 */
	__u64 bus_id;	 /* the port of the host bus that its frames cross next, or 0 */
	__u64 pool_id;	 /* or 0 */
	__u64 pool_size; /* without reservations and headroom */
	__u64 flags;
	__u64 rate;
	__u64 overhead;	    /* what each frame costs beyond its own bytes */
	__u64 slack;	    /* how late the shaper's timer may be without losing time */
	__u64 bucket_rate;  /* a token bucket below the rate, or 0 */
	__u64 bucket_burst; /* the time that it takes to fill */
	__u64 signal_delay; /* for a pause or a credit to reach the peer */
	__u64 transit;	    /* the longest that a packet takes to reach the peer */
	__u64 seed;
	/* The wire, which has zeros here if it is netem's */
	__u64 wire_rate;
	__u64 wire_delay;
	__u64 wire_jitter;    /* adds up to this much to the delay */
	__u64 wire_loss;      /* out of FABRIC_CERTAIN */
	__u64 wire_data_loss; /* the same, for the writes of RoCE and Ultra Ethernet */
	__u64 wire_seed;
	/* A token bucket at the start of any wire, which drops what exceeds it */
	__u64 police_rate;  /* or 0 */
	__u64 police_burst; /* the time that it takes to fill */
	__u64 default_class;
	__u8 class_of_dscp[64];
};

#define FABRIC_CLASS_STRICT BIT(0)
/* No limit, and the flows take turns. */
#define FABRIC_CLASS_ENDLESS	     BIT(1)
#define FABRIC_CLASS_MARK_ON_ENQUEUE BIT(2)
#define FABRIC_CLASS_MARK_ON_DEQUEUE BIT(3)
#define FABRIC_CLASS_PFC	     BIT(4)
#define FABRIC_CLASS_CREDITS	     BIT(5)
#define FABRIC_CLASS_FLAGS	     (BIT(6) - 1)

#define FABRIC_ALPHA_SHIFT 16
#define FABRIC_CERTAIN	   (1ULL << 32)

struct fabric_class_opt {
	__u64 flags;
	__u64 weight;
	__u64 cap_rate; /* or 0 */
	__u64 cap_burst;
	__u64 limit;   /* of what is queued here and may be dropped */
	__u64 reserve; /* is used before the pool */
	__u64 alpha;
	__u64 ecn_min;
	__u64 ecn_max;
	__u64 ecn_probability; /* at ecn_max, out of FABRIC_CERTAIN */
	__u64 ecn_draws;       /* a packet is marked if any of this many draws says so */
	__u64 wred_min;
	__u64 wred_max; /* or 0 for no WRED */
	__u64 wred_probability;
	/* For what came in by this port and waits anywhere in the switch: */
	__u64 xoff;    /* pause the peer above this, or give it this much credit */
	__u64 xon_gap; /* resume this far below the point of pausing */
	__u64 headroom;
	/* If not 0, Ultra Ethernet's packets are trimmed, and this much of its headers goes first.
	 */
	__u64 header_limit;
};

enum fabric_drop {
	FABRIC_DROP_LIMIT,
	FABRIC_DROP_THRESHOLD,
	FABRIC_DROP_POOL,
	FABRIC_DROP_HEADROOM,
	FABRIC_DROP_WRED,
	FABRIC_DROP_FAULT, /* no memory, or a peer that overran its credit */
	FABRIC_DROP_CAUSES
};

/* /proc/fabric/counters has one for each class of each port. */
struct fabric_counters {
	__u64 id;
	__u64 class;
	__u64 packets;
	__u64 bytes;
	__u64 drops[FABRIC_DROP_CAUSES];
	__u64 marks;
	__u64 trims;
	__u64 paused; /* by the peer, or for want of credit */
	__u64 pauses;
	__u64 overflows; /* arrivals by this port that found its headroom full */
	__u64 waiting;	 /* packets */
	__u64 depth;
	__u64 recent_peak;
	__u64 longest_pause;
	__u64 headroom_peak;
	__u64 charged; /* to this class's accounts, for packets anywhere in the switch */
	__u64 pool_used;
	__u64 lost_signals;
	/* The packets of the port's wire, which are the same in each of its classes */
	__u64 wire_delivered;
	__u64 wire_lost;
	__u64 wire_in_flight;
	__u64 wire_policed;
};

#define FABRIC_MOST_MEMBERS 32768

/*
 * Writing this to /proc/fabric/groups defines a group of ports, or replaces the one with its id. A
 * packet that is sent to a port with a mark then leaves by the group's least loaded port.
 */
struct fabric_group_opt {
	__u64 id;   /* that port's id in the upper half, and the mark in the lower */
	__u64 idle; /* a flow keeps its port until it has paused for this long, if it is not 0 */
	__u64 interval; /* between samples of a port's sent bytes */
	__u64 floods; /* a flow's first packet goes to every port, to fill the flow caches beyond */
	__u64 seed;
	__u64 ports[]; /* by their ids */
};

#define FABRIC_MOST_TIMES 32

/*
 * Writing this to /proc/fabric/schedule has a sample taken at each of these times, in place of any
 * that were still due. Their rows are then read, once, from queue_samples and sender_samples there.
 * A new origin restarts the totals.
 */
struct fabric_schedule {
	__u64 origin; /* time zero, on the monotonic clock */
	__u64 count;
	__s64 times[FABRIC_MOST_TIMES];
};

/* A sample has one for each class that is in use. `peak` is the greatest depth since the last. */
struct fabric_sample {
	__s64 time;
	__u64 port; /* its id less one */
	__u64 class;
	__u64 depth;
	__u64 peak;
	struct fabric_totals {
		__u64 bytes;
		__u64 drops;
		__u64 marks;
		__u64 paused;
		__u64 trims;
	} totals;
};

/*
 * /proc/fabric/depths has the time spent at each depth since it was last opened. The peak comes
 * last, with no time. The class -1 stands for the whole port.
 */
struct fabric_depth {
	__u64 port; /* its id less one */
	__s64 class;
	__u64 depth;
	__u64 time;
};

#endif
