/** Each is far above real use: the API server itself takes no object over 3 MiB. */
export const MAX_MANIFEST_BYTES = 4 * 1024 * 1024;
