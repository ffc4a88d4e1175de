// The header compression dictionary of "SPDY Protocol - Draft 3.1" by Mike Belshe and Roberto Peon (The Chromium
// Projects). Both peers must have exactly these bytes: words, each after its length, and then plain text.

const WORDS =
  "options,head,post,put,delete,trace,accept,accept-charset,accept-encoding,accept-language,accept-ranges,age,all" +
  "ow,authorization,cache-control,connection,content-base,content-encoding,content-language,content-length,conten" +
  "t-location,content-md5,content-range,content-type,date,etag,expect,expires,from,host,if-match,if-modified-sinc" +
  "e,if-none-match,if-range,if-unmodified-since,last-modified,location,max-forwards,pragma,proxy-authenticate,pro" +
  "xy-authorization,range,referer,retry-after,server,te,trailer,transfer-encoding,upgrade,user-agent,vary,via,war" +
  "ning,www-authenticate,method,get,status,200 OK,version,HTTP/1.1,url,public,set-cookie,keep-alive,origin";

const TEXT =
  "100101201202205206300302303304305306307402405406407408409410411412413414415416417502504505203 Non-Authoritativ" +
  "e Information204 No Content301 Moved Permanently400 Bad Request401 Unauthorized403 Forbidden404 Not Found500 I" +
  "nternal Server Error501 Not Implemented503 Service UnavailableJan Feb Mar Apr May Jun Jul Aug Sept Oct Nov Dec" +
  " 00:00:00 Mon, Tue, Wed, Thu, Fri, Sat, Sun, GMTchunked,text/html,image/png,image/jpg,image/gif,application/xm" +
  "l,application/xhtml+xml,text/plain,text/javascript,publicprivatemax-age=gzip,deflate,sdchcharset=utf-8charset=" +
  "iso-8859-1,utf-,*,enq=0.";

/** The dictionary's Adler-32, by which a zlib stream names it. */
export const DICTIONARY_ID = 0xe3c6a7c2;

export const DICTIONARY = Buffer.from(
  WORDS.split(",")
    .map((word) => `\0\0\0${String.fromCharCode(word.length)}${word}`)
    .join("") + TEXT,
  "latin1",
);
