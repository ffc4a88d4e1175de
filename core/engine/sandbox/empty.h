// Walks by changing directory, so that neither depth nor the length of a path sets a limit. It follows no symlink.
static int empty_folder(const char *path) {
  struct listing listing;
  long result = sys(chdir, path);
  for (long depth = 0; result == 0;) {
    long folder = sys(openat, AT_FDCWD, ".", O_DIRECTORY);
    if (folder < 0) return -folder;
    begin_listing(&listing, folder);
    const char *name;
    while (result == 0 && (name = next_name(&listing))) {
      result = sys(unlinkat, folder, name, 0);
      if (result == -EISDIR) result = sys(unlinkat, folder, name, AT_REMOVEDIR);
      if (result == -ENOENT) result = 0;
    }
    if (result == -ENOTEMPTY) {
      long inner = sys(openat, folder, name, O_DIRECTORY | O_NOFOLLOW);
      result = inner < 0 ? inner : sys(fchdir, inner);
      sys(close, inner);
      depth++;
    } else if (result == 0) {
      if (listing.size < 0 || depth-- == 0) return -listing.size;
      result = sys(chdir, "..");
    }
    sys(close, folder);
  }
  return -result;
}
