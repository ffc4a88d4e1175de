import { Failure } from "../lib/errors";
import { isObject } from "../lib/json";

/**
 * KubeconfigFields is a mapping in a kubeconfig. Errors name a field and never quote its value, which may be a
 * credential.
 */
export class KubeconfigFields {
  readonly #values: Record<string, unknown>;

  constructor(
    private readonly file: string,
    private readonly path: string,
    value: unknown,
  ) {
    if (!isObject(value)) {
      throw new Failure("usage", `kubeconfig ${file}: ${path || "the whole file"} must be a mapping`);
    }
    this.#values = value;
  }

  nameOf(key: string): string {
    return `kubeconfig ${this.file}: ${this.#pathOf(key)}`;
  }

  wrong(key: string, complaint: string): Failure {
    return new Failure("usage", `${this.nameOf(key)} ${complaint}`);
  }

  /** As for kubectl, an empty value is an absent one. */
  has(key: string): boolean {
    const value = this.#values[key] ?? "";
    return typeof value === "object" ? Object.keys(value).length > 0 : value !== "";
  }

  text(key: string): string | undefined {
    return this.has(key) ? this.#asText(key, this.#values[key]) : undefined;
  }

  required(key: string): string {
    const text = this.text(key);
    if (text === undefined) throw this.wrong(key, "is missing");
    return text;
  }

  flag(key: string): boolean {
    const value = this.#values[key] ?? false;
    if (typeof value !== "boolean") throw this.wrong(key, "must be true or false");
    return value;
  }

  raw(key: string): unknown {
    return this.#values[key];
  }

  child(key: string): KubeconfigFields {
    return new KubeconfigFields(this.file, this.#pathOf(key), this.#values[key] ?? {});
  }

  children(key: string): KubeconfigFields[] {
    return this.#list(key).map(
      (item, index) => new KubeconfigFields(this.file, `${this.#pathOf(key)}[${index}]`, item),
    );
  }

  texts(key: string): string[] {
    return this.#list(key).map((item, index) => this.#asText(`${key}[${index}]`, item));
  }

  #list(key: string): unknown[] {
    const value = this.#values[key] ?? [];
    if (!Array.isArray(value)) throw this.wrong(key, "must be a list");
    return value;
  }

  #asText(key: string, value: unknown): string {
    if (typeof value !== "string" || value.includes("\0")) throw this.wrong(key, "must be text");
    return value;
  }

  #pathOf(key: string): string {
    return this.path ? `${this.path}.${key}` : key;
  }
}
