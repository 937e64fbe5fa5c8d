// Import this module only when a proxy is in use. Bundled, the library itself has no named exports to import late.
export { HttpsProxyAgent } from 'https-proxy-agent';
