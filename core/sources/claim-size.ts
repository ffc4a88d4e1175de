import type { Declaration } from "../model/manifest";
import { fullName } from "../model/pod";
import { claimsIn } from "./catalog";

function sizedClaims(declarations: Declaration[]): Set<string> {
  const claims = declarations
    .flatMap(({ object }) => (object ? claimsIn(object) : []))
    .filter(({ spec }) => spec?.resources?.requests?.storage);
  return new Set(claims.map(({ metadata }) => fullName(metadata)));
}

/** A cluster demands a size of every claim, so this is told only of new ones, and once for them all. */
export function claimSizeNote(given: Declaration[], before: Declaration[]): string | undefined {
  const [first, ...others] = sizedClaims(given).difference(sizedClaims(before));
  if (first === undefined) return undefined;
  const more = others.length > 0 ? ` and ${others.length} more` : "";
  return `the size of the claim ${first}${more} is not enforced: a claim may use all of its disk`;
}
