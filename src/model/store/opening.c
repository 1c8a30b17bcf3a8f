#include "model/store/opening.h"

#include <errno.h>
#include <libgen.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { BUSY_TIMEOUT_MS = 5000 };

// To lock a store, SQLite needs its write-ahead log and that log's index, and makes them if need
// be. They belong to whoever made them, unless that is root, and only a writer removes them.
enum open_mode {
	OPEN_READ_ONLY,
	OPEN_AS_WRITER, // Writes nothing, but can remove the two files afterwards.
	OPEN_UNLOCKED,	// Makes no file, and is sound only while nobody writes.
};

// The owner of the file, or of the folder that hides it.
static char *owner_of(const char *path)
{
	AUTO_FREE char *copy = xstrdup(path);
	struct stat status;
	for (char *at = copy; stat(at, &status) < 0; at = dirname(at))
		if (errno != EACCES || strcmp(at, ".") == 0)
			return xstrdup("its owner");
	const struct passwd *user = getpwuid(status.st_uid);
	return user ? xstrdup(user->pw_name) : xasprintf("user %u", status.st_uid);
}

static struct error *explain_refusal(struct error *err, const char *path)
{
	struct stat status;
	if (stat(path, &status) == 0 && status.st_uid == geteuid())
		return error_hint(err, "It is your own, so let yourself read it, with chmod u+r.");
	AUTO_FREE char *owner = owner_of(path);
	return error_hint(err, "Only %s may read it. Run this command again with sudo.", owner);
}

static struct error *explain_absence(struct error *err, const char *path)
{
	// A shell leaves a pattern as it is where it may not list the folder, even after sudo.
	if (strchr(path, '*'))
		return error_hint(err, "Your shell found no such files. In a folder that only root "
				       "may list, use: sudo sh -c 'perfguard report FOLDER/*.db'");
	return error_hint(err, "Name the file that 'perfguard run -o STORE' wrote.");
}

static struct error *check_file(const char *path, struct stat *status)
{
	if (stat(path, status) < 0 || access(path, R_OK) < 0) {
		struct error *err = error_os(errno, "cannot read the store %s", path);
		return err->code == EACCES ? explain_refusal(err, path)
					   : explain_absence(err, path);
	}
	if (S_ISDIR(status->st_mode))
		return error_hint(error_new("cannot read the store %s: it is a folder", path),
				  "Name a store in it.");
	if (!S_ISREG(status->st_mode))
		return error_hint(
			error_new("cannot read the store %s: it is not a regular file", path),
			"Name the file that 'perfguard run -o STORE' wrote.");
	return NULL;
}

static bool has_side_file(const char *real_path, const char *suffix)
{
	AUTO_FREE char *side = xasprintf("%s%s", real_path, suffix);
	return access(side, F_OK) == 0;
}

static bool may_write_folder(const char *real_path)
{
	AUTO_FREE char *copy = xstrdup(real_path);
	return access(dirname(copy), W_OK) == 0;
}

// The latest incidents are in the log, so a store must never be read without it.
static struct error *check_log(const char *path, const char *real_path)
{
	static const char *const suffixes[] = { "-wal", "-shm" };
	for (size_t i = 0; i < LENGTH(suffixes); i++) {
		AUTO_FREE char *side = xasprintf("%s%s", real_path, suffixes[i]);
		if (access(side, R_OK) < 0 && errno == EACCES)
			return explain_refusal(
				error_os(EACCES, "cannot read %s, a part of the store", side),
				side);
	}
	if (has_side_file(real_path, "-wal") && !has_side_file(real_path, "-shm") &&
	    !may_write_folder(real_path))
		return error_hint(
			error_new("cannot read the store %s: its -shm file is missing", path),
			"Copy it and its -wal file to a folder that you may write.");
	return NULL;
}

static enum open_mode choose_mode(const char *real_path, uid_t owner)
{
	if (has_side_file(real_path, "-wal") || has_side_file(real_path, "-journal"))
		return OPEN_READ_ONLY;
	if (!may_write_folder(real_path))
		return OPEN_UNLOCKED;
	if (owner == geteuid() && access(real_path, W_OK) == 0)
		return OPEN_AS_WRITER;
	// Root writes to nobody else's file, and its owner may be about to.
	return geteuid() == 0 && owner != 0 ? OPEN_READ_ONLY : OPEN_UNLOCKED;
}

static char *uri_of(const char *real_path, enum open_mode mode)
{
	AUTO_FREE char *escaped = xcalloc(strlen(real_path) + 1, strlen("%ff"));
	for (char *end = escaped; *real_path; real_path++)
		end += sprintf(end, "%%%02x", (unsigned char)*real_path);
	return xasprintf("file:%s?immutable=%d", escaped, mode == OPEN_UNLOCKED);
}

static struct error *open_connection(const char *path, const char *real_path, enum open_mode mode,
				     struct store **out)
{
	AUTO(store_close) struct store *store = xcalloc(1, sizeof(*store));
	store->path = xstrdup(path);
	store->is_unlocked = mode == OPEN_UNLOCKED;
	AUTO_FREE char *uri = uri_of(real_path, mode);
	int flags = mode == OPEN_AS_WRITER ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY;
	if (sqlite3_open_v2(uri, &store->db, flags | SQLITE_OPEN_URI, NULL) != SQLITE_OK)
		return database_error(store, "read");
	sqlite3_busy_timeout(store->db, BUSY_TIMEOUT_MS);
	// A store may come from anyone, and its schema could hold views and triggers.
	sqlite3_db_config(store->db, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
	sqlite3_db_config(store->db, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
	if (!database_execute(store, "PRAGMA query_only = ON; BEGIN"))
		return database_error(store, "read");
	struct error *err = database_version(store, "read", &store->version);
	if (!err)
		*out = take(&store);
	return err;
}

struct error *store_open_to_read(const char *path, struct store **out)
{
	struct stat status;
	struct error *err = check_file(path, &status);
	if (err)
		return err;
	// The side files lie beside the file itself, not beside a link to it.
	AUTO_FREE char *real_path = realpath(path, NULL);
	if (!real_path)
		return error_os(errno, "cannot read the store %s", path);
	err = database_check_path(real_path) ?: check_log(path, real_path);
	if (err)
		return err;
	enum open_mode mode = choose_mode(real_path, status.st_uid);
	err = open_connection(path, real_path, mode, out);
	// A writer may have come or gone since we looked, and its log with it.
	enum open_mode second = err ? choose_mode(real_path, status.st_uid) : mode;
	if (second != mode && !error_discard(check_file(path, &status))) {
		error_free(err);
		err = open_connection(path, real_path, second, out);
	}
	if (!err)
		(*out)->modified = status.st_mtim;
	return err;
}

struct error *store_check_unchanged(const struct store *store)
{
	struct stat status;
	if (!store->is_unlocked || stat(store->path, &status) < 0 ||
	    memcmp(&status.st_mtim, &store->modified, sizeof(store->modified)) == 0)
		return NULL;
	return error_hint(error_new("the store %s changed while it was read", store->path),
			  "A run has just begun to write it. Try again.");
}
