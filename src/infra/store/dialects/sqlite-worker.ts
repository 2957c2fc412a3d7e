import { workerData } from 'piscina';
import { createWorkerHandler } from '../../../core/util/worker-thread.js';
import { createSqliteConnection } from './sqlite-connection.js';

export default createWorkerHandler(createSqliteConnection(workerData as string, { readonly: false }));
