import { ExplainedError } from '../kube/errors.ts';

/** The text cannot be turned into objects. The message never quotes a variable's value. */
export class RenderError extends ExplainedError {}

export type Part = string | Expression;

/** `${NAME}`, or `${NAME<operator><operands>}`. All defaults have the operator `=`, and `${#NAME}` has `length`. */
export interface Expression {
  name: string;
  operator: Operator;
  operands: Part[];
  /** As it is written. */
  source: string;
}

export type Operator =
  '' | 'length' | '=' | ':' | '^' | '^^' | ',' | ',,' | '#' | '##' | '%' | '%%' | '/' | '//' | '/#' | '/%';

const MAX_NESTING = 32;

const NAME = /[\p{L}\p{Nd}_]+/uy;
const PADDED_NAME = /\s*[\p{L}\p{Nd}_]+\s*\}/uy;
const DEFAULT = /=|:[-=?+]/y;
const OPERATOR = /\^\^?|,,?|##?|%%?|\/[/#%]?|:/y;

/** Reads the variable syntax of clusterctl, which looks like a shell's but differs in many details. */
export function parseTemplate(text: string): Part[] {
  return new TemplateParser(text).parse();
}

/** Reads the one expression whose `${` is at `index`. */
export function parseExpressionAt(text: string, index: number): Expression {
  return new TemplateParser(text).expressionAt(index);
}

class TemplateParser {
  readonly #text: string;
  #at = 0;
  #expressionStart = 0;

  constructor(text: string) {
    this.#text = text;
  }

  parse(): Part[] {
    const parts: Part[] = [];
    while (this.#at < this.#text.length) {
      this.#expressionStart = this.#at;
      if (this.#take(/\$\{/y)) parts.push(this.#expression(1));
      else parts.push(this.#take(/[^$]+/y) ?? this.#need(/\$\$?/y).charAt(0));
    }
    return parts;
  }

  expressionAt(index: number): Expression {
    this.#expressionStart = index;
    this.#at = index + 2;
    return this.#expression(1);
  }

  /** Starts after `${`, and ends after `}`. */
  #expression(depth: number): Expression {
    if (depth > MAX_NESTING) this.#fail(`variables are nested more than ${MAX_NESTING} deep`);
    const start = this.#at - 2;
    const source = (): string => this.#text.slice(start, this.#at);
    const plain = this.#take(PADDED_NAME);
    if (plain) return { name: plain.slice(0, -1).trim(), operator: '', operands: [], source: source() };

    const measures = this.#take(/#/y) !== undefined;
    const name = this.#need(NAME);
    const operator = measures ? 'length' : this.#take(DEFAULT) ? '=' : (this.#need(OPERATOR) as Operator);
    const operands = this.#operands(operator, depth);
    this.#need(/\}/y);
    return { name, operator, operands, source: source() };
  }

  #operands(operator: Operator, depth: number): Part[] {
    const operand = (stops: string, escapes = false): Part =>
      this.#take(/\$\{/y) ? this.#expression(depth + 1) : this.#literal(stops, escapes);
    const closes = (): boolean => this.#text[this.#at] === '}';

    if (operator === '=') {
      const parts: Part[] = [];
      while (!closes()) parts.push(operand('}'));
      return parts;
    }
    if (operator === ':') {
      const offset = operand(':}');
      return this.#take(/:+/y) ? [offset, operand('}')] : [offset];
    }
    if (operator.startsWith('/')) {
      const pattern = operand('/', true);
      this.#need(/\/+/y);
      return closes() ? [pattern] : [pattern, operand('}', true)];
    }
    return /^[#%]/.test(operator) ? [operand('}')] : [];
  }

  /** At least one character, up to one of `stops` or the next `${`. */
  #literal(stops: string, escapes: boolean): string {
    let literal = '';
    while (this.#at < this.#text.length && !this.#text.startsWith('${', this.#at)) {
      const escaped = escapes ? this.#take(/\\[\\/]|\$\$/y) : undefined;
      if (!escaped && stops.includes(this.#text.charAt(this.#at))) break;
      literal += escaped ? escaped.charAt(1) : this.#text.charAt(this.#at++);
    }
    return literal || this.#fail();
  }

  #take(pattern: RegExp): string | undefined {
    pattern.lastIndex = this.#at;
    const [match] = pattern.exec(this.#text) ?? [];
    this.#at += match?.length ?? 0;
    return match;
  }

  #need(pattern: RegExp): string {
    return this.#take(pattern) ?? this.#fail();
  }

  #fail(problem = 'not a valid variable; write ${NAME} or ${NAME:=default}, or $${ for a plain ${'): never {
    const line = this.#text.slice(0, this.#expressionStart).split('\n').length;
    throw new RenderError(`line ${line}: ${problem}`);
  }
}
