/**
 * Returns the first free index below `count`, starting where a hexadecimal digest points. So a name gets the same index
 * after the loss of the database, and a freed index seldom goes to another name while clients still remember it.
 */
export function firstFree(digest: string, count: number, isFree: (index: number) => boolean): number | undefined {
  const start = Number.parseInt(digest.slice(0, 8), 16);
  for (let step = 0; step < count; step++) if (isFree((start + step) % count)) return (start + step) % count;
  return undefined;
}
