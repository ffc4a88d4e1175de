import { overlaps } from "../admission/one-writer";

/** A PathHolder is a claim that has data at a real path. */
export interface PathHolder {
  /** This is the claim's full name. */
  claim: string;
  path: string;
  /** The claim is there and uses the path. Otherwise it has only left data, which a claim may take by naming the volume. */
  active: boolean;
}

/** PathHolders tells which claim a path belongs to. A path inside or above a claim's belongs to that claim too. */
export class PathHolders {
  constructor(private readonly holders: PathHolder[]) {}

  add(holder: PathHolder): void {
    this.holders.push(holder);
  }

  /** rivalOf returns another claim that has files in common with `path`, an active one first. */
  rivalOf(claim: string, path: string): PathHolder | undefined {
    const rivals = this.holders.filter((holder) => holder.claim !== claim && overlaps(holder.path, path));
    return rivals.find(({ active }) => active) ?? rivals[0];
  }
}

/** describeHolder completes a sentence about `path`, such as "the PersistentVolume "disk" ...". */
export function describeHolder({ claim, path: held }: PathHolder, path: string): string {
  return held === path ? `belongs to the claim ${claim}` : `overlaps ${held}, which belongs to the claim ${claim}`;
}
