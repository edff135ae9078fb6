// SPDX-License-Identifier: GPL-2.0-only
/* Depth histograms, and their file and that of the counters. Each is a snapshot, taken when it is
 * opened. */
#include "snapshot.h"

#define BINS (1U << FABRIC_BIN_BITS)

/* Octave 0 has a bin for each depth below BINS. In octave n above that, a bin is 2^(n-1) wide. */
static u64 *bin_of(struct fabric_gauge *gauge, u64 depth)
{
	unsigned int octave =
		min_t(unsigned int, fls64(depth >> FABRIC_BIN_BITS), FABRIC_OCTAVES - 1);

	if (!depth)
		return &gauge->empty;
	if (!gauge->time)
		gauge->time = kcalloc(FABRIC_OCTAVES, sizeof(*gauge->time), GFP_ATOMIC);
	if (!gauge->time)
		return NULL;
	if (!gauge->time[octave])
		gauge->time[octave] = kcalloc(BINS, sizeof(u64), GFP_ATOMIC);
	if (!gauge->time[octave])
		return NULL;
	return &gauge->time[octave][(octave ? depth >> (octave - 1) : depth) % BINS];
}

static u64 middle_of(unsigned int octave, unsigned int bin)
{
	return octave ? (2ULL * (BINS + bin) + 1) << (octave - 1) >> 1 : bin;
}

/* Bins are seldom in the cache. Adding to many in one loop lets the processor fetch them together.
 */
static struct stay {
	struct fabric_gauge *gauge;
	u64 depth;
	u64 time;
} unbinned[32];
static unsigned int unbinned_count;

static void settle(void)
{
	const struct stay *stay;

	for (stay = unbinned; stay < unbinned + unbinned_count; stay++) {
		u64 *bin = bin_of(stay->gauge, stay->depth);

		if (bin)
			*bin += stay->time;
	}
	unbinned_count = 0;
}

void fabric_gauge_add(struct fabric_gauge *gauge, s64 bytes, u64 now)
{
	if (now > gauge->since) {
		if (unbinned_count == ARRAY_SIZE(unbinned))
			settle();
		unbinned[unbinned_count++] =
			(struct stay){ gauge, gauge->depth, now - gauge->since };
		gauge->since = now;
	}
	gauge->depth += bytes;
	gauge->peak = max(gauge->peak, gauge->depth);
}

void fabric_gauge_free(struct fabric_gauge *gauge)
{
	unsigned int octave;

	settle();
	for (octave = 0; gauge->time && octave < FABRIC_OCTAVES; octave++)
		kfree(gauge->time[octave]);
	kfree(gauge->time);
}

static void add_counters(struct snapshot *snapshot, struct fabric_port *port, u64 now)
{
	unsigned int i;

	fabric_hear(port, now);
	for (i = 0; i < port->class_count; i++) {
		struct fabric_class *class = &port->classes[i];
		struct fabric_counters row = class->counters;

		row.id = port->opt.id;
		row.class = i;
		row.depth = class->gauge.depth;
		row.charged = class->egress.used + class->ingress.used + class->in_headroom;
		row.pool_used = port->pool ? port->pool->used : 0;
		row.paused += fabric_pause_so_far(class, now);
		row.longest_pause = max(row.longest_pause, fabric_pause_so_far(class, now));
		row.wire_delivered = port->wire.delivered;
		row.wire_lost = port->wire.lost;
		row.wire_in_flight = port->wire.in_flight;
		row.wire_policed = port->wire.policed;
		snapshot_add(snapshot, &row, sizeof(row));
	}
}

/* The rows of a port's only class are also those of the whole port. */
static bool add_row(struct snapshot *snapshot, const struct fabric_port *port,
		    struct fabric_depth row)
{
	if (port->class_count == 1) {
		snapshot_add(snapshot, &row, sizeof(row));
		row.class = -1;
	}
	return snapshot_add(snapshot, &row, sizeof(row));
}

static void add_gauge(struct snapshot *snapshot, const struct fabric_port *port,
		      struct fabric_gauge *gauge, struct fabric_depth row, u64 now)
{
	unsigned int octave, bin;

	fabric_gauge_add(gauge, 0, now);
	settle();
	row.time = gauge->empty;
	if (row.time && add_row(snapshot, port, row))
		gauge->empty = 0;
	for (octave = 0; gauge->time && octave < FABRIC_OCTAVES; octave++) {
		for (bin = 0; gauge->time[octave] && bin < BINS; bin++) {
			row.depth = min(middle_of(octave, bin), gauge->peak);
			row.time = gauge->time[octave][bin];
			if (row.time && add_row(snapshot, port, row))
				gauge->time[octave][bin] = 0;
		}
	}
	row.depth = gauge->peak;
	row.time = 0;
	if (add_row(snapshot, port, row))
		gauge->peak = gauge->depth;
}

static void add_depths(struct snapshot *snapshot, struct fabric_port *port, u64 now)
{
	struct fabric_depth row = { .port = port->opt.id - 1 };

	if (port->classes[0].opt.flags & FABRIC_CLASS_ENDLESS)
		return;
	for (row.class = 0; row.class < port->class_count; row.class ++)
		add_gauge(snapshot, port, &port->classes[row.class].gauge, row, now);
	row.class = -1;
	if (port->class_count > 1)
		add_gauge(snapshot, port, &port->gauge, row, now);
}

struct file_kind {
	const char *name;
	void (*add)(struct snapshot *snapshot, struct fabric_port *port, u64 now);
	size_t row_size; /* or 0 if a class may have more than one row */
};

static const struct file_kind kinds[] = {
	{ "counters", add_counters, sizeof(struct fabric_counters) },
	{ "depths", add_depths },
};

static void fill(struct snapshot *snapshot, const struct file_kind *kind, u64 now)
{
	struct fabric_port *port;

	list_for_each_entry(port, &fabric_ports, node)
		kind->add(snapshot, port, now);
}

static size_t room_for(const struct file_kind *kind, u64 now)
{
	struct snapshot counted = {};

	if (kind->row_size)
		return fabric_class_count * kind->row_size;
	fill(&counted, kind, now);
	return counted.size;
}

static int snapshot_open(struct inode *inode, struct file *file)
{
	const struct file_kind *kind = pde_data(inode);
	struct snapshot *snapshot = NULL;

	for (;;) {
		size_t needed;
		u64 now;

		spin_lock_bh(&fabric_lock);
		now = ktime_get_ns();
		needed = room_for(kind, now);
		if (snapshot && needed <= snapshot->room) {
			fill(snapshot, kind, now);
			spin_unlock_bh(&fabric_lock);
			file->private_data = snapshot;
			return 0;
		}
		spin_unlock_bh(&fabric_lock);

		kvfree(snapshot);
		snapshot = snapshot_new(needed + needed / 4);
		if (!snapshot)
			return -ENOMEM;
	}
}

static const struct proc_ops snapshot_ops = {
	.proc_open = snapshot_open,
	.proc_read = snapshot_read,
	.proc_lseek = default_llseek,
	.proc_release = snapshot_release,
};

bool fabric_counters_init(struct proc_dir_entry *directory)
{
	const struct file_kind *kind;

	for (kind = kinds; kind < kinds + ARRAY_SIZE(kinds); kind++)
		if (!proc_create_data(kind->name, 0400, directory, &snapshot_ops, (void *)kind))
			return false;
	return true;
}
