// Each is far above real use, and keeps a hostile or runaway file from stalling the agent.

const MEBIBYTE = 1024 * 1024;

export const MAX_MANIFEST_BYTES = 4 * MEBIBYTE;
/** Keys, values, punctuation, spaces and line ends. Each costs the parser far more memory than its text. */
export const MAX_TOKENS = 500_000;
export const MAX_DEPTH = 100;
/** The values that a file's aliases stand for, all together. */
export const MAX_ALIASED_VALUES = 100_000;
/** What a file's aliases, or its pods once replicas are counted, may add up to. */
export const MAX_EXPANDED_BYTES = 16 * MEBIBYTE;
/** In one file, and so also the most replicas. */
export const MAX_PODS = 1000;
/** Of one ConfigMap or Secret, as on an API server. */
export const MAX_DATA_BYTES = MEBIBYTE;
/** Of one object, as on an API server. */
export const MAX_ANNOTATION_BYTES = 256 * 1024;
export const MAX_ERRORS = 20;
export const MAX_NOTES = 200;
