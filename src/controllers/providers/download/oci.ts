import type { OciCredentials } from '../../../bundles/download/oci-login.ts';
import { OciRepository } from '../../../bundles/download/registry.ts';
import { downloadFailure, type Web } from '../../../bundles/download/web.ts';
import type { OciOrigin } from '../origin.ts';
import type { Release } from '../release.ts';
import { newestFirst } from '../versions.ts';

const TITLE = 'org.opencontainers.image.title';

const FIELDS = {
  credentials: 'OCI_USERNAME and OCI_PASSWORD, or the OCI token, in the Secret that spec.configSecret names',
  location: 'spec.fetchConfig.oci and spec.version',
};

/** The artifacts of one repository: a file to a layer, known by its title. */
export class OciArtifacts {
  readonly #origin: OciOrigin;
  readonly #repository: OciRepository;

  constructor(web: Web, origin: OciOrigin, credentials: OciCredentials) {
    this.#origin = origin;
    this.#repository = new OciRepository(web, { ...origin, credentials, fields: FIELDS });
  }

  async download(wanted: string | undefined, type: string, name: string): Promise<Release> {
    const version = wanted ?? (await this.#latest());
    const { digest, tag } = this.#origin;
    // A tag cannot hold the `+` of a version.
    const layers = await this.#repository.layersOf(digest ?? tag ?? version.replace('+', '_'));

    const file = async (...titles: string[]): Promise<string> => {
      const [layer] = titles.flatMap((title) => layers.filter(({ annotations }) => annotations?.[TITLE] === title));
      if (!layer)
        throw downloadFailure(
          `the artifact has no layer titled ${titles.join(' or ')}; push the files as oras push does`,
        );
      return (await this.#repository.blob(layer, `layer ${layer.annotations?.[TITLE]}`)).toString();
    };
    const prefix = `${type}-${name}-${version}`;
    return {
      version,
      metadata: await file(`${prefix}-metadata.yaml`, 'metadata.yaml'),
      components: await file(`${prefix}-components.yaml`, `${type}-components.yaml`, 'components.yaml'),
    };
  }

  async #latest(): Promise<string> {
    const [latest] = newestFirst(await this.#repository.tags());
    if (latest) return latest;
    throw downloadFailure(`${this.#origin.repository} has no tag that is a version; set spec.version`);
  }
}
