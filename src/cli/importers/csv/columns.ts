// Maps CSV header names to message fields.
import { normalizeUnicode } from '../../../core/text/unicode-normalization.js';
import { normalizeKey, rejectMisspelledPrivateKey, suggestsPrivacy } from '../field-keys.js';

/**
 * Space-separated, normalized header aliases of each field. The field name itself is also accepted, and takes priority over its aliases.
 */
const HEADER_ALIASES = {
  text: 'message content body msg comment messagetext messagecontent messagebody 本文 内容 メッセージ メッセージ内容 メッセージ本文 テキスト 発言 発言内容 投稿内容 コメント 消息 消息内容 正文 文本 聊天内容 內容 訊息 訊息內容',
  author:
    'user username name sender sendername from speaker authorname displayname nickname 投稿者 投稿者名 発言者 送信者 送信者名 名前 氏名 ユーザー ユーザー名 ユーザ ユーザ名 作者 发送者 发送人 发言人 用户 用户名 昵称 姓名 發送者 發言人 用戶 使用者 暱稱',
  authorId: 'userid senderid fromid 投稿者id 発言者id 送信者id ユーザーid ユーザid 作者id 发送者id 用户id 發送者id 用戶id 使用者id',
  channel: 'room chat conversation group チャンネル チャネル ルーム グループ 频道 群 群组 群聊 会话 頻道 群組',
  channelId: 'roomid chatid conversationid groupid チャンネルid チャネルid ルームid 频道id 群id 会话id 頻道id',
  channelName:
    'roomname chatname conversationname groupname チャンネル名 チャネル名 ルーム名 グループ名 频道名 频道名称 群名 群名称 頻道名稱',
  id: 'messageid msgid メッセージid 投稿id 消息id 訊息id',
  time: 'timestamp datetime created createdat createtime sent sentat senttime postedat 日時 時刻 時間 投稿日時 送信日時 発言日時 作成日時 タイムスタンプ 时间 发送时间 创建时间 日期时间 时间戳 發送時間',
  date: 'day 日付 年月日 投稿日 送信日 日期',
  ts: '',
  editTime: 'editedat editedtime timestampedited 編集日時 编辑时间 編輯時間',
  thread: 'threadid threadts スレッド スレッドid 话题 话题id 討論串',
  role: 'ロール 角色',
  private:
    'isprivate dm isdm isim ismpim isdirect secret confidential 非公開 プライベート 非公開フラグ 機密 机密 保密 秘密 私密 私有 私聊 私人 非公开 是否私密 是否私有 是否私聊',
  public: 'ispublic 公開 公开 是否公开',
  visibility: 'privacy channeltype chattype conversationtype 公開範囲 公開設定 可见性 可见范围 可見性',
  // Not a bare `owner`, which is often an assignee. An owner makes the channel private irreversibly, so the user must map such a column.
  ownerId: 'owneruserid 所有者id オーナーid 拥有者id 擁有者id',
  tags: 'tag タグ 标签 標籤',
  metadata: 'メタデータ 元数据 元數據',
  workspace: 'ワークスペース 工作区 工作區',
};

export type CsvField = keyof typeof HEADER_ALIASES;
/** The zero-based column index of each field. */
export type ColumnIndexes = Partial<Record<CsvField, number>>;

const FIELDS = Object.keys(HEADER_ALIASES) as CsvField[];
const FIELD_BY_HEADER = new Map(
  FIELDS.flatMap((field) =>
    `${normalizeKey(field)} ${HEADER_ALIASES[field]}`
      .trim()
      .split(' ')
      .map((name) => [name, field]),
  ),
);
export const PRIVACY_FIELDS = ['private', 'public', 'visibility'] as const;

/** If a file has both `message_id` and `id`, then `id` is a row id, so `message_id` takes priority. */
const getPreferredHeader = (field: CsvField) => (field === 'id' ? 'messageid' : normalizeKey(field));

export const normalizeHeader = (name: string) => normalizeKey(normalizeUnicode(name, 'NFKC')).replace(/^#|[?:*]$/g, '');

/** Parses `--column FIELD=HEADER` values into a map from normalized header to field. */
export function parseColumnOverrides(specs: string[] = []): Map<string, CsvField> {
  return new Map(
    specs.map((spec) => {
      const [, name = '', header = ''] = /^([^=]*)=(.+)$/s.exec(spec) ?? [];
      const field = FIELDS.find((field) => normalizeKey(field) === normalizeKey(name));
      if (!field) throw new Error(`--column ${spec} must be FIELD=HEADER, where FIELD is one of ${FIELDS.join(', ')}`);
      return [normalizeHeader(header), field];
    }),
  );
}

export const resolveField = (header: string, overrides: Map<string, CsvField>) =>
  overrides.get(normalizeHeader(header)) ?? FIELD_BY_HEADER.get(normalizeHeader(header));

export function resolvePrivacyField(name: string) {
  const field = FIELD_BY_HEADER.get(normalizeHeader(name));
  return PRIVACY_FIELDS.find((privacyField) => privacyField === field);
}

export const isOwnerKey = (name: string) => FIELD_BY_HEADER.get(normalizeHeader(name)) === 'ownerId';

/** Returns KEY for the header `metadata.KEY`. */
export const parseMetadataHeader = (name: string) => /^metadata\.(.+)$/is.exec(name)?.[1];

export function resolveColumns(header: string[], overrides: Map<string, CsvField>): { columns: ColumnIndexes; ignoredHeaders: string[] } {
  const headerColumns = header.map((name, index) => ({ name, index, key: normalizeHeader(name), field: resolveField(name, overrides) }));
  const unmatchedOverride = [...overrides].find(([key]) => !headerColumns.some((column) => column.key === key));
  if (unmatchedOverride) throw new Error(`--column ${unmatchedOverride[1]} matches none of the headers ${header.join(', ')}`);

  const columns: ColumnIndexes = {};
  for (const [field, candidates] of Map.groupBy(headerColumns, ({ field }) => field)) {
    if (!field) {
      for (const { key } of candidates) rejectMisspelledPrivateKey(key);
      continue;
    }
    const priorityGroups = [
      candidates.filter(({ key }) => overrides.has(key)),
      candidates.filter(({ key }) => key === getPreferredHeader(field) && !PRIVACY_FIELDS.some((privacyField) => privacyField === field)),
    ];
    const [selectedColumn, conflictingColumn] = priorityGroups.find(({ length }) => length > 0) ?? candidates;
    if (selectedColumn && conflictingColumn) {
      const remedy = selectedColumn.key === conflictingColumn.key ? 'rename one' : `choose with --column ${field}=HEADER`;
      throw new Error(`the columns "${selectedColumn.name}" and "${conflictingColumn.name}" both match the field ${field}: ${remedy}`);
    }
    columns[field] = selectedColumn?.index;
  }
  if (columns.text === undefined)
    throw new Error(`none of the columns ${header.join(', ')} is a recognized text column: pass --column text=HEADER`);
  const usedIndexes = new Set(Object.values(columns));
  const ignoredColumns = headerColumns.filter(({ key, index }) => key && !usedIndexes.has(index));
  // Ignoring a column that marks privacy could expose private messages.
  const possiblePrivacyColumn = ignoredColumns.find(({ key, field }) => !field && suggestsPrivacy(key));
  if (possiblePrivacyColumn && PRIVACY_FIELDS.every((field) => columns[field] === undefined))
    throw new Error(`the column "${possiblePrivacyColumn.name}" may mark private messages: pass --column private=HEADER, or rename it`);
  return { columns, ignoredHeaders: ignoredColumns.flatMap(({ name }) => (parseMetadataHeader(name) ? [] : name)) };
}
