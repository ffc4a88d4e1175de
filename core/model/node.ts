/** What pods may know about the node that they run on. */
export interface NodeFacts {
  name: string;
  ip: string;
  cpuMillis: number;
  memoryBytes: number;
  storageBytes: number;
  /** False when the engine is on another machine and cannot mount the agent's files. */
  sharesFiles: boolean;
}
