import type { OwnProgram } from "../host/own-program";
import type { Subnet } from "../lib/ipv4";

/** A NameServerSetup is what the name server needs to know of its machine. Nothing is asked before the first Service. */
export interface NameServerSetup {
  /** Returns false where Services are only names. */
  isPossible(): boolean;
  /** The pod's volume is in this folder. */
  stateDir: string;
  program(): OwnProgram;
  /** Returns the machine's own name servers. */
  upstreams(): string[];
  network(): { addresses: string[]; routes: Subnet[] };
}
