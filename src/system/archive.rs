//! Small zip files, in memory. Nothing is ever unpacked to the disk.

use std::io::{Cursor, Read, Write};

use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use crate::domain::text;
use crate::error::{Error, Result};

const MAX_ENTRIES: usize = 100;

pub fn is_zip(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"PK\x05\x06")
}

/// Each file's path and content, refusing more than `most` bytes in all.
pub fn unzip(bytes: &[u8], most: usize) -> Result<Vec<(String, Vec<u8>)>> {
    let damaged = |error: ZipError| Error::usage(format!("it is no zip that can be read: {error}"));
    let mut zip = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
    if zip.len() > MAX_ENTRIES {
        return Err(Error::usage(format!("it is over the limit of {MAX_ENTRIES} entries")));
    }
    if zip.has_duplicate_names() {
        return Err(Error::usage("it has two entries of one name"));
    }
    let (mut files, mut room) = (Vec::new(), most);
    for index in 0..zip.len() {
        let entry = zip.by_index(index).map_err(damaged)?;
        let path = entry.name().map_err(damaged)?.replace('\\', "/");
        let is_rooted = path.starts_with('/') || path.as_bytes().get(1) == Some(&b':');
        if is_rooted || path.split('/').any(|part| part == "..") || entry.is_symlink() {
            let path = text::one_line(&path, 100);
            return Err(Error::usage(format!("its entry `{path}` points outside it")));
        }
        // The size that an entry states may be a lie.
        let mut content = Vec::new();
        let read = entry.take(room as u64 + 1).read_to_end(&mut content);
        room = room.checked_sub(read.map_err(|error| damaged(error.into()))?).ok_or_else(|| {
            Error::usage(format!("unpacked, it is over the limit of {} MiB", most >> 20))
        })?;
        if !path.ends_with('/') {
            files.push((path.trim_start_matches("./").to_owned(), content));
        }
    }
    Ok(files)
}

pub fn zip(files: &[(&str, String)]) -> Result<Vec<u8>> {
    let write = || {
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        for (path, content) in files {
            zip.start_file(path, SimpleFileOptions::default())?;
            zip.write_all(content.as_bytes())?;
        }
        zip.finish().map(Cursor::into_inner)
    };
    write().map_err(|error: ZipError| Error::failed(format!("cannot write the zip: {error}")))
}
