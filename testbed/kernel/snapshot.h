/* SPDX-License-Identifier: GPL-2.0-only */
/* Rows that are gathered under fabric_lock, and read from a file in /proc/fabric afterwards. */
#ifndef FABRIC_SNAPSHOT_H
#define FABRIC_SNAPSHOT_H

#include <linux/proc_fs.h>

#include "fabric.h"

struct snapshot {
	size_t size;
	size_t room;
	u8 data[];
};

/* Without room it only counts, and the caller must then leave everything as it is. */
static inline bool snapshot_add(struct snapshot *snapshot, const void *row, size_t size)
{
	bool fits = snapshot->size + size <= snapshot->room;

	if (fits)
		memcpy(snapshot->data + snapshot->size, row, size);
	snapshot->size += size;
	return fits;
}

struct snapshot *snapshot_new(size_t room);
/* For a file whose private data is a snapshot, or NULL */
ssize_t snapshot_read(struct file *file, char __user *to, size_t size, loff_t *at);
int snapshot_release(struct inode *inode, struct file *file);

#endif
