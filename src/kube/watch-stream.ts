import { StringDecoder } from 'node:string_decoder';
import { ConnectionError } from './errors.ts';
import { isJsonObject, parseJson } from './json.ts';
import type { KubeObject } from './objects.ts';
import { errorFromStatus } from './transport.ts';

export interface StreamEvent {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  object: KubeObject;
}

/** Far above the 3 MiB that the server stores. */
const LONGEST_LINE = 32 * 1024 * 1024;

/** Decodes the body of a watch. An `ERROR` event is thrown; a last line that was cut short is dropped. */
export async function* decodeWatchStream(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<StreamEvent> {
  const decoder = new StringDecoder();
  let unfinished = '';
  for await (const chunk of chunks) {
    const lines = decoder.write(chunk).split('\n');
    lines[0] = unfinished + (lines[0] ?? '');
    unfinished = lines.pop() ?? '';
    if (unfinished.length > LONGEST_LINE) throw new ConnectionError('a watch sent an event larger than 32 MiB');
    for (const line of lines) if (line.trim()) yield decodeEvent(line);
  }
}

function decodeEvent(line: string): StreamEvent {
  const event = parseJson(line);
  if (isJsonObject(event) && isJsonObject(event.object)) {
    const { type, object } = event;
    if (type === 'ERROR') {
      throw errorFromStatus(object, typeof object.code === 'number' ? object.code : 500, 'a watch ended in an error');
    }
    const known = type === 'ADDED' || type === 'MODIFIED' || type === 'DELETED' || type === 'BOOKMARK';
    if (known && isJsonObject(object.metadata) && typeof object.metadata.resourceVersion === 'string') {
      return { type, object: object as unknown as KubeObject };
    }
  }
  throw new ConnectionError('a watch sent something that is not an event');
}
