import { ADMISSION_CASES } from "./admission-cases";
import { LIFECYCLE_CASES } from "./lifecycle-cases";
import { RESIZE_CASES } from "./resize-cases";

/** `npm test` holds podwright to these, and `npm run parity` the kubelet too. They share one node. */
export const CLUSTER_CASES = { ...LIFECYCLE_CASES, ...RESIZE_CASES, ...ADMISSION_CASES };
