import { type Answer, type Asked, serveOnLoopback } from './loopback-server.ts';

const NOT_FOUND = { status: 404, body: { message: 'Not Found' } };

/**
 * GitHub's releases as its documentation describes them, with the API under `/api/v3` as on an Enterprise Server.
 * Like the real ones, files are served by another host after a redirect.
 */
export async function startGithub() {
  const releases: { repository: string; tag: string; draft: boolean }[] = [];
  const assets: { repository: string; tag: string; name: string; content: string | Buffer }[] = [];
  const storage = await serveOnLoopback(({ url }) => ({ body: assets[Number(url.pathname.slice(1))].content }));
  const toStorage = (id: number): Answer => ({ status: 302, headers: { location: `${storage.url}/${id}?signed` } });

  function answerSite({ url }: Asked): Answer {
    const [, repository, tag, name] = /^\/(.+)\/releases\/download\/(.+)\/(.+)$/.exec(url.pathname) ?? [];
    const id = assets.findIndex((each) => each.repository === repository && each.tag === tag && each.name === name);
    return id < 0 || github.tokens.has(repository) ? NOT_FOUND : toStorage(id);
  }

  function answerApi({ url, headers }: Asked): Answer {
    const [, repository, route, item] = /^\/api\/v3\/repos\/(.+)\/releases(?:\/(\w+)\/(.+))?$/.exec(url.pathname);
    const token = headers.authorization?.replace('Bearer ', '');
    if (token && ![...github.tokens.values()].includes(token))
      return { status: 401, body: { message: 'Bad credentials' } };
    if (github.tokens.has(repository) && github.tokens.get(repository) !== token) return NOT_FOUND;
    const own = releases.filter((each) => each.repository === repository);
    if (route === 'assets')
      return headers.accept === 'application/octet-stream' ? toStorage(Number(item)) : { body: {} };
    if (route === 'tags') {
      const listed = assets.flatMap(({ name, ...of }, id) =>
        of.repository === repository && of.tag === item ? { id, name } : [],
      );
      return own.some(({ tag }) => tag === item) ? { body: { assets: listed } } : NOT_FOUND;
    }
    if (own.length === 0) return NOT_FOUND;
    const size = Number(url.searchParams.get('per_page') ?? 30);
    const page = Number(url.searchParams.get('page') ?? 1);
    const link = (to: number, rel: string) =>
      `<${url.origin}${url.pathname}?per_page=${size}&page=${to}>; rel="${rel}"`;
    const links = [link(1, 'first'), ...(own.length > page * size ? [link(page + 1, 'next')] : [])];
    const body = own.slice((page - 1) * size, page * size).map(({ tag, draft }) => ({ tag_name: tag, draft }));
    return { headers: { link: links.join(', ') }, body };
  }

  const site = await serveOnLoopback(
    (asked) => github.intercept(asked) ?? (asked.url.pathname.startsWith('/api/') ? answerApi : answerSite)(asked),
  );
  const github = {
    url: site.url,
    storage,
    /** The repositories that are private, each with the token that opens it. */
    tokens: new Map<string, string>(),
    /** Answers in GitHub's place. */
    intercept: (_asked: Asked): Answer | undefined => undefined,
    requestsFor: (repository: string) => site.requests.filter(({ url }) => url.pathname.includes(`/${repository}/`)),
    publish(repository: string, tag: string, files: Record<string, string | Buffer> = {}, { draft = false } = {}) {
      releases.push({ repository, tag, draft });
      for (const [name, content] of Object.entries(files)) assets.push({ repository, tag, name, content });
    },
    stop() {
      site.stop();
      storage.stop();
    },
  };
  return github;
}
