const PAGE_SIZE = 1000;

/** Follows `nextPageToken` until the last page or until `limit` rows have been fetched. */
export async function fetchAllPages<Page extends { nextPageToken: string }, Row>(
  fetchPage: (pageRequest: { pageSize: number; pageToken: string }) => Promise<Page>,
  getRows: (page: Page) => Row[],
  limit = Infinity,
): Promise<Row[]> {
  const rows: Row[] = [];
  for (let pageToken = ''; rows.length < limit;) {
    const page = await fetchPage({ pageSize: Math.min(PAGE_SIZE, limit - rows.length), pageToken });
    rows.push(...getRows(page));
    pageToken = page.nextPageToken;
    if (!pageToken) break;
  }
  return rows;
}
