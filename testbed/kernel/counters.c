// SPDX-License-Identifier: GPL-2.0-only
/* Depth histograms, and the files in /proc/fabric. Each is a snapshot, taken when it is opened. */
#include <linux/proc_fs.h>
#include <linux/slab.h>

#include "fabric.h"

#define BINS	(1U << FABRIC_BIN_BITS)

static struct proc_dir_entry *directory;

/* Octave 0 has a bin for each depth below BINS. In octave n above that, a bin is 2^(n-1) wide. */
static u64 *bin_of(struct fabric_gauge *gauge, u64 depth)
{
	unsigned int octave = min_t(unsigned int, fls64(depth >> FABRIC_BIN_BITS),
				    FABRIC_OCTAVES - 1);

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

void fabric_gauge_add(struct fabric_gauge *gauge, s64 bytes, u64 now)
{
	if (now > gauge->since) {
		u64 *bin = bin_of(gauge, gauge->depth);

		if (bin)
			*bin += now - gauge->since;
		gauge->since = now;
	}
	gauge->depth += bytes;
	gauge->peak = max(gauge->peak, gauge->depth);
}

void fabric_gauge_free(struct fabric_gauge *gauge)
{
	unsigned int octave;

	for (octave = 0; octave < FABRIC_OCTAVES; octave++)
		kfree(gauge->time[octave]);
}

struct snapshot {
	size_t size;
	size_t room;
	u8 data[];
};

/* Without room it only counts, and the caller must then leave everything as it is. */
static bool append(struct snapshot *snapshot, const void *row, size_t size)
{
	bool fits = snapshot->size + size <= snapshot->room;

	if (fits)
		memcpy(snapshot->data + snapshot->size, row, size);
	snapshot->size += size;
	return fits;
}

static void add_counters(struct snapshot *snapshot, struct fabric_port *port, bool sample, u64 now)
{
	unsigned int i;

	fabric_hear(port, now);
	for (i = 0; i < port->class_count; i++) {
		struct fabric_class *class = &port->classes[i];
		struct fabric_counters row = class->counters;

		if (sample && !row.pauses &&
		    (class->opt.flags & FABRIC_CLASS_ENDLESS || !(row.packets + row.waiting)))
			continue;
		row.id = port->opt.id;
		row.class = i;
		row.depth = class->gauge.depth;
		row.charged = class->egress.used + class->ingress.used + class->in_headroom;
		row.pool_used = port->pool ? port->pool->used : 0;
		if (class->paused_since < now) {
			row.paused += now - class->paused_since;
			row.longest_pause = max(row.longest_pause, now - class->paused_since);
		}
		if (append(snapshot, &row, sizeof(row)) && sample)
			class->counters.recent_peak = row.depth;
	}
}

static void add_gauge(struct snapshot *snapshot, struct fabric_gauge *gauge,
		      struct fabric_depth row, u64 now)
{
	unsigned int octave, bin;

	fabric_gauge_add(gauge, 0, now);
	for (octave = 0; octave < FABRIC_OCTAVES; octave++) {
		for (bin = 0; gauge->time[octave] && bin < BINS; bin++) {
			row.depth = min(middle_of(octave, bin), gauge->peak);
			row.time = gauge->time[octave][bin];
			if (row.time && append(snapshot, &row, sizeof(row)))
				gauge->time[octave][bin] = 0;
		}
	}
	row.depth = gauge->peak;
	row.time = 0;
	if (append(snapshot, &row, sizeof(row)))
		gauge->peak = gauge->depth;
}

static void add_depths(struct snapshot *snapshot, struct fabric_port *port, u64 now)
{
	struct fabric_depth row = { .id = port->opt.id };

	if (port->classes[0].opt.flags & FABRIC_CLASS_ENDLESS)
		return;
	for (row.class = 0; row.class < port->class_count; row.class++)
		add_gauge(snapshot, &port->classes[row.class].gauge, row, now);
	row.class = FABRIC_MAX_CLASSES;
	add_gauge(snapshot, &port->gauge, row, now);
}

enum file_kind { COUNTERS, SAMPLES, DEPTHS };

static void fill(struct snapshot *snapshot, enum file_kind kind, u64 now)
{
	struct fabric_port *port;

	snapshot->size = 0;
	list_for_each_entry(port, &fabric_ports, node) {
		if (kind == DEPTHS)
			add_depths(snapshot, port, now);
		else
			add_counters(snapshot, port, kind == SAMPLES, now);
	}
}

static int snapshot_open(struct inode *inode, struct file *file)
{
	enum file_kind kind = (unsigned long)pde_data(inode);
	struct snapshot *snapshot = NULL, needed = {};

	for (;;) {
		u64 now;

		spin_lock_bh(&fabric_lock);
		now = ktime_get_ns();
		fill(&needed, kind, now);
		if (snapshot && needed.size <= snapshot->room) {
			fill(snapshot, kind, now);
			spin_unlock_bh(&fabric_lock);
			file->private_data = snapshot;
			return 0;
		}
		spin_unlock_bh(&fabric_lock);

		kvfree(snapshot);
		snapshot = kvmalloc(sizeof(*snapshot) + 2 * needed.size, GFP_KERNEL);
		if (!snapshot)
			return -ENOMEM;
		snapshot->room = 2 * needed.size;
	}
}

static ssize_t snapshot_read(struct file *file, char __user *to, size_t size, loff_t *at)
{
	struct snapshot *snapshot = file->private_data;

	return simple_read_from_buffer(to, size, at, snapshot->data, snapshot->size);
}

static int snapshot_release(struct inode *inode, struct file *file)
{
	kvfree(file->private_data);
	return 0;
}

static const struct proc_ops snapshot_ops = {
	.proc_open	= snapshot_open,
	.proc_read	= snapshot_read,
	.proc_lseek	= default_llseek,
	.proc_release	= snapshot_release,
};

int fabric_proc_init(void)
{
	static const char * const names[] = { "counters", "samples", "depths" };
	unsigned long kind;

	directory = proc_mkdir("fabric", NULL);
	if (!directory)
		return -ENOMEM;
	for (kind = 0; kind < ARRAY_SIZE(names); kind++) {
		if (!proc_create_data(names[kind], 0400, directory, &snapshot_ops, (void *)kind)) {
			proc_remove(directory);
			return -ENOMEM;
		}
	}
	return 0;
}

void fabric_proc_exit(void)
{
	proc_remove(directory);
}
