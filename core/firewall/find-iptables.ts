export function findIptables(program: string): string | null {
  return Bun.which(program, { PATH: `${process.env.PATH ?? ""}:/usr/sbin:/sbin` });
}
