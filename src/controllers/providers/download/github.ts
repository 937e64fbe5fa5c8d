import * as z from 'zod';
import { Stalled } from '../../../engine/not-ready.ts';
import type { HttpReply } from '../../../kube/http.ts';
import { parseJson } from '../../../kube/json.ts';
import type { GithubOrigin } from '../origin.ts';
import type { Release } from '../release.ts';
import { CURRENT_CONTRACT, listedContract, newestFirst } from '../versions.ts';
import { downloadFailure, readPages, type Web } from '../../../bundles/download/web.ts';

const METADATA_FILE = 'metadata.yaml';
/** A release can be listed before its files are uploaded, so the newest few are tried. */
const CANDIDATES = 5;

const releasesSchema = z.array(z.object({ tag_name: z.string(), draft: z.boolean().optional() }));
const releaseSchema = z.object({ assets: z.array(z.object({ id: z.int(), name: z.string() })) });

/** The releases of one repository. Files come by their public links, which use up no API quota, where they can. */
export class GithubReleases {
  readonly #web: Web;
  readonly #origin: GithubOrigin;
  readonly #site: string;
  readonly #token: string | undefined;

  constructor(web: Web, origin: GithubOrigin, site: string, token: string | undefined) {
    this.#web = web;
    this.#origin = origin;
    this.#site = site;
    this.#token = token;
  }

  async download(wanted: string | undefined): Promise<Release> {
    const version = wanted ?? (await this.#latest());
    const need = async (file: string): Promise<string> => {
      const text = await this.#file(version, file);
      if (text !== undefined) return text;
      throw downloadFailure(
        `${this.#origin.repository} has no release ${version} with a file ${file}; check spec.version against its tags, and give a private repository a github-token`,
      );
    };
    return { version, metadata: await need(METADATA_FILE), components: await need(this.#origin.file) };
  }

  /** The newest release that follows the current contract, or else the newest. */
  async #latest(): Promise<string> {
    const releases = await readPages(
      this.#apiUrl('releases?per_page=100'),
      (url) => this.#askApi(url),
      (reply) => this.#read(releasesSchema, reply),
    );
    const versions = newestFirst(releases.filter(({ draft }) => !draft).map((release) => release.tag_name));
    for (const [index, version] of versions.slice(0, CANDIDATES).entries()) {
      const metadata = await this.#file(version, METADATA_FILE);
      if (metadata === undefined) continue;
      const asStable = versions.slice(index).filter((each) => each.includes('-') === version.includes('-'));
      return asStable.find((each) => listedContract(metadata, each) === CURRENT_CONTRACT) ?? version;
    }
    throw downloadFailure(`${this.#origin.repository} has no recent release with a ${METADATA_FILE}; set spec.version`);
  }

  /** Gives undefined if there is no such release or file. */
  async #file(tag: string, file: string): Promise<string | undefined> {
    const path = `/${this.#origin.repository}/releases/download/${encodeURIComponent(tag)}/${file}`;
    const direct = await this.#web.request(new URL(path, this.#site));
    // A server that keeps its repositories private answers with its login page.
    const isPage = direct.headers['content-type']?.startsWith('text/html');
    if (direct.status === 200 && !isPage) return direct.body.toString();
    if (direct.status === 404 && !this.#token) return undefined;

    const release = await this.#askApi(this.#apiUrl(`releases/tags/${encodeURIComponent(tag)}`));
    if (release.status === 404) return undefined;
    const asset = this.#read(releaseSchema, release).assets.find(({ name }) => name === file);
    if (!asset) return undefined;
    const reply = await this.#askApi(this.#apiUrl(`releases/assets/${asset.id}`), 'application/octet-stream');
    return this.#bodyOf(reply);
  }

  #apiUrl(path: string): URL {
    const api = this.#site === 'https://github.com' ? 'https://api.github.com' : `${this.#site}/api/v3`;
    return new URL(`${api}/repos/${this.#origin.repository}/${path}`);
  }

  async #askApi(url: URL, accept = 'application/vnd.github+json'): Promise<HttpReply & { url: URL }> {
    const reply = await this.#web.request(url, { accept, authorization: this.#token && `Bearer ${this.#token}` });
    if (reply.status !== 401) return reply;
    const problem = this.#token ? 'GitHub refuses the github-token; renew it' : 'GitHub needs a github-token; put one';
    throw new Stalled('InvalidGithubTokenError', `${problem} in the Secret that spec.configSecret names`);
  }

  #bodyOf({ status, body }: HttpReply): string {
    if (status === 200) return body.toString();
    const fix = status < 500 ? '; check spec.fetchConfig.url and the github-token' : '';
    throw downloadFailure(`GitHub answers ${status} for the releases of ${this.#origin.repository}${fix}`);
  }

  #read<T>(schema: z.ZodType<T>, reply: HttpReply): T {
    const result = schema.safeParse(parseJson(this.#bodyOf(reply)));
    if (result.success) return result.data;
    throw downloadFailure(`${this.#site} does not answer as GitHub's API does`);
  }
}
