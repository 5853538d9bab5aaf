/* Gives each mapped file an id, and tells user space where to find it. */
#ifndef KT_BPF_SAMPLE_FILES_H
#define KT_BPF_SAMPLE_FILES_H

#include "sample/state.h"

#define PATH_MAX_STEPS 256

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, __u64);
    __type(value, struct kt_file_entry);
} files SEC(".maps");

/*
 * The inode that holds the bytes, at this version of them. User space sees other numbers on
 * overlayfs and btrfs, so it asks this same function about the files that it opens.
 */
static __always_inline __u64 file_identity(const struct region *region)
{
    struct file *file = (struct file *)region->file;
    struct inode *inode = BPF_CORE_READ(file, f_inode);
    struct timespec64 *time = NULL;
    __u64 hash = walk_mix(0, BPF_CORE_READ(inode, i_ino));

    hash = walk_mix(hash, (__u64)BPF_CORE_READ(inode, i_sb, s_dev) << 32 |
                              BPF_CORE_READ(inode, i_generation));
    if (region->flags & VM_SHARED) /* it changes all the time, and only its path is wanted */
        return hash;
    hash = walk_mix(hash, BPF_CORE_READ(inode, i_size));
    if (bpf_core_field_exists(inode->i_mtime_sec))
        return walk_mix(hash, BPF_CORE_READ(inode, i_mtime_sec) << 30 ^
                                  BPF_CORE_READ(inode, i_mtime_nsec));
    if (bpf_core_field_exists(inode->i_mtime))
        time = __builtin_preserve_access_index(&inode->i_mtime);
    else
        time = __builtin_preserve_access_index(&inode->__i_mtime);
    return walk_mix(hash, BPF_CORE_READ(time, tv_sec) << 30 ^ BPF_CORE_READ(time, tv_nsec));
}

/* Appends one name of a path, or crosses a mount. With no mount, it stays in the file system. */
static long path_step(__u32 index, struct scratch **pointer)
{
    struct scratch *scratch = *pointer;
    struct dentry *dentry = (struct dentry *)scratch->path.dentry;
    struct mount *mount = (struct mount *)scratch->path.mount;
    struct dentry *parent = BPF_CORE_READ(dentry, d_parent);

    if (mount && scratch->path.dentry == scratch->path.root_dentry &&
        scratch->path.mount == scratch->path.root_mount)
        return 1;
    if (mount && dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
        scratch->path.dentry = (__u64)BPF_CORE_READ(mount, mnt_mountpoint);
        scratch->path.mount = (__u64)BPF_CORE_READ(mount, mnt_parent);
        return scratch->path.mount == (__u64)mount;
    }
    /* A memfd is its own parent, and has a name all the same. */
    if (parent == dentry && index)
        return 1;

    const unsigned char *name = BPF_CORE_READ(dentry, d_name.name);
    const __u64 used = scratch->path.used;
    if (used >= KT_PATH_BYTES)
        return 1;

    const long length = bpf_probe_read_kernel_str(&scratch->file_record.names[used], 256, name);
    if (length <= 0)
        return 1;
    scratch->path.used = used + length;
    scratch->path.dentry = (__u64)parent;
    return 0;
}

static __always_inline __u64 mount_of(struct vfsmount *inner)
{
    return (__u64)inner - bpf_core_field_offset(struct mount, mnt);
}

/* The path that the process used: on overlayfs, f_path may be that of the layer below. */
static __always_inline struct path *path_used(struct file *file)
{
    struct backing_file *backing = (struct backing_file *)file;

    if (bpf_core_field_exists(backing->user_path) &&
        BPF_CORE_READ(backing, user_path.dentry, d_sb, s_magic) == OVERLAYFS_SUPER_MAGIC)
        return __builtin_preserve_access_index(&backing->user_path);
    return __builtin_preserve_access_index(&file->f_path);
}

/* Says where the sampled process has scratch->region's file. */
GLOBAL int file_announce(struct scratch *scratch, __u64 identity, __u64 announcement)
{
    if (!scratch)
        return 0;

    struct kt_file_record *record = &scratch->file_record;
    struct file *file = (struct file *)scratch->region.file;
    struct path *path = path_used(file);
    struct fs_struct *fs = BPF_CORE_READ(TASK_USER(task_of(scratch)), fs);
    struct scratch *pointer = scratch;

    record->type = KT_RECORD_FILE;
    record->id = scratch->found.file.id;
    record->identity = identity;
    record->tenant = scratch->context.tenant;
    record->start = scratch->region.start;
    record->end = scratch->region.end;
    record->pid = visible_pid(task_of(scratch));
    record->tid = visible_tid(task_of(scratch));
    record->device = BPF_CORE_READ(file, f_path.dentry, d_sb, s_dev);

    scratch->path.root_dentry = (__u64)BPF_CORE_READ(fs, root.dentry);
    scratch->path.root_mount = mount_of(BPF_CORE_READ(fs, root.mnt));
    scratch->path.dentry = (__u64)BPF_CORE_READ(path, dentry);
    scratch->path.mount = mount_of(BPF_CORE_READ(path, mnt));
    scratch->path.used = 0;
    bpf_loop(PATH_MAX_STEPS, path_step, &pointer, 0);
    record->path_bytes = scratch->path.used;

    scratch->path.dentry = (__u64)BPF_CORE_READ(file, f_path.dentry);
    scratch->path.mount = 0;
    bpf_loop(PATH_MAX_STEPS, path_step, &pointer, 0);

    announce(scratch, announcement, record,
             __builtin_offsetof(struct kt_file_record, names) + scratch->path.used, sizeof(*record),
             true);
    return 0;
}

/* Sets scratch->found.file for scratch->region's file, or for the vDSO. -1 if there is no room. */
static __always_inline int file_find(struct scratch *scratch)
{
    const __u64 identity = scratch->region.file ? file_identity(&scratch->region) : KT_VDSO_FILE;
    const struct kt_file_entry *entry = bpf_map_lookup_elem(&files, &identity);

    if (!entry) {
        const struct kt_file_entry fresh = {
            .id = __sync_fetch_and_add(&control.last_file_id, 1) + 1,
            .state = settings.unwind_mode == KT_UNWIND_TABLES ? KT_TABLE_WANTED : KT_TABLE_NONE,
        };
        bpf_map_update_elem(&files, &identity, &fresh, BPF_NOEXIST);
        entry = bpf_map_lookup_elem(&files, &identity);
        if (!entry)
            return -1;
    }
    scratch->found.file = *entry;
    if (!scratch->found.file.opened) {
        const __u64 announcement =
            walk_mix(scratch->context.process,
                     (__u64)scratch->found.file.round << 32 | scratch->found.file.id);
        if (!was_announced(scratch, announcement))
            file_announce(scratch, identity, announcement);
    }
    return 0;
}

#endif
