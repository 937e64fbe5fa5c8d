// undici's index loads fetch, WebSocket and its caches too, which would slow the start of every command.
declare module 'undici/lib/dispatcher/pool.js' {
  export { Pool as default } from 'undici';
}
