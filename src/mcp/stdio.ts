import { StdioServerTransport, serveStdio } from '@modelcontextprotocol/server/stdio';
import { LIMITS } from '../core/api/limits.js';
import type { McpConfig } from './config.js';
import { createMcpServer, type McpBackend } from './server.js';

/** Serves MCP until standard input closes. */
export function serveOverStdio(backend: McpBackend, config: McpConfig, onerror: (error: Error) => void): void {
  const transport = new StdioServerTransport(process.stdin, process.stdout, { maxBufferSize: LIMITS.requestBytes });
  serveStdio(() => createMcpServer(backend, config), { transport, onerror });
}
