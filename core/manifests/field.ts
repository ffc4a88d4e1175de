import type { Obstacle } from "../model/manifest";
import { type Diagnostics, quoted } from "./diagnostics";
import { isFieldName } from "./schema";
import type { Node } from "./yaml/tree";

interface FieldLocation {
  path: string;
  line: number;
  /** Absent when the field is not in the file. */
  node: Node | undefined;
  /** Within a Secret, where a slip such as `{password:hunter2}` turns a value into a key. */
  secret: boolean;
  diagnostics: Diagnostics;
}

const PLAIN_KEY = /^[\w-]{1,80}$/;
const DATA_KEY = /^[\w.-]+$/;

/** A value that knows where it was written. A field that is absent stands at its parent's line. */
export class Field<T = unknown> {
  readonly #location: FieldLocation;

  private constructor(
    readonly value: T | undefined,
    location: FieldLocation,
  ) {
    this.#location = location;
  }

  /** It has no value until its structure has been checked: see `holding`. */
  static root(node: Node, diagnostics: Diagnostics, secret = false): Field {
    return new Field(undefined, { path: "", line: node.line, node, secret, diagnostics });
  }

  get path(): string {
    return this.#location.path;
  }

  get line(): number {
    return this.#location.line;
  }

  get present(): boolean {
    return this.value !== undefined;
  }

  holding<V>(value: V | undefined): Field<V> {
    return new Field(value, this.#location);
  }

  /** By key or index, whatever the type. */
  child(key: string | number): Field {
    const { node, path, line, secret } = this.#location;
    const parent: unknown = this.value;
    const value: unknown =
      parent instanceof Object && Object.hasOwn(parent, key) ? Reflect.get(parent, key) : undefined;
    if (typeof key === "number") {
      const item = node?.kind === "list" ? node.items[key] : undefined;
      return new Field(value, { ...this.#location, path: `${path}[${key}]`, line: item?.line ?? line, node: item });
    }
    const entry = node?.kind === "map" ? node.entries.get(key) : undefined;
    const bare = entry?.node.kind === "scalar" && entry.node.value === null && !isFieldName(key);
    const shown = secret && (bare || !DATA_KEY.test(key)) ? path : pathTo(path, key);
    return new Field(value, { ...this.#location, path: shown, line: entry?.line ?? line, node: entry?.node });
  }

  get<K extends keyof T & string>(key: K): Field<NonNullable<T[K]>> {
    return this.child(key) as Field<NonNullable<T[K]>>;
  }

  items<Item>(this: Field<Item[]>): Field<Item>[] {
    return (this.value ?? []).map((_, index) => this.child(index) as Field<Item>);
  }

  entries<Item>(this: Field<Record<string, Item>>): [string, Field<Item>][] {
    return Object.keys(this.value ?? {}).map((key) => [key, this.get(key) as Field<Item>]);
  }

  /** The whole file is turned down. */
  error(message: string, line = this.line): void {
    this.#location.diagnostics.error({ line, field: this.path || undefined, message });
  }

  note(message: string, line = this.line): void {
    this.#location.diagnostics.note({ line, field: this.path || undefined, message });
  }

  /** A note that the whole object is left out. */
  skip(message: string, obstacle?: Obstacle): void {
    this.#location.diagnostics.skip({
      line: this.line,
      field: this.path || undefined,
      message,
      ...(obstacle && { obstacle }),
    });
  }

  /** Valid Kubernetes that cannot be honoured: only this declaration is held back. */
  refuse(message: string): void {
    this.#location.diagnostics.refuse({ line: this.line, field: this.path, message });
  }
}

function pathTo(parent: string, key: string): string {
  if (!PLAIN_KEY.test(key)) return `${parent}[${quoted(key)}]`;
  return parent ? `${parent}.${key}` : key;
}
