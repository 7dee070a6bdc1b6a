//! The local file system, made durable: `object_store`'s own is atomic, but never syncs.

use std::fs::{self, File};
use std::io::Seek;
use std::io::{self, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path as LocalPath, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMode,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart,
};
use parking_lot::Mutex;
use tempfile::NamedTempFile;

/// Starts the name of a file that is being written. Listings show these, so that one which a crash leaves is found.
pub const DRAFT_PREFIX: &str = ".medal-";

#[derive(Debug, Default)]
pub(crate) struct DurableLocal(LocalFileSystem);

impl std::fmt::Display for DurableLocal {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(out)
    }
}

pub(crate) fn io_error(cause: io::Error) -> Error {
    Error::Generic { store: "file", source: cause.into() }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

fn sync_folder(folder: &LocalPath) -> io::Result<()> {
    // Windows cannot open a folder, and syncs its entries with the file.
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

/// Makes the folder that holds `file`, syncing each new folder's entry.
pub(crate) fn make_parent(file: &LocalPath) -> io::Result<&LocalPath> {
    let folder = file.parent().ok_or(io::ErrorKind::InvalidInput)?;
    if !folder.is_dir() {
        let above = make_parent(folder)?;
        fs::create_dir_all(folder)?;
        sync_folder(above)?;
    }
    Ok(folder)
}

fn draft_of(file: &LocalPath) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(DRAFT_PREFIX).make_in(make_parent(file)?, |path| File::create_new(path))
}

/// The draft has to be synced.
fn name_durably(draft: NamedTempFile, file: &LocalPath, replace: bool) -> io::Result<()> {
    if replace { draft.persist(file) } else { draft.persist_noclobber(file) }?;
    sync_folder(make_parent(file)?)
}

#[async_trait]
impl ObjectStore for DurableLocal {
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let replace = match options.mode {
            PutMode::Overwrite => true,
            PutMode::Create => false,
            PutMode::Update(_) => return self.0.put_opts(location, payload, options).await,
        };
        let file = self.0.path_to_filesystem(location)?;
        // The thread goes on if this future is dropped, and would name a file after a failed run has cleared its own.
        let caller = Arc::new(());
        let waiting = Arc::downgrade(&caller);
        let write = move || {
            let mut draft = draft_of(&file)?;
            payload.iter().try_for_each(|chunk| draft.write_all(chunk))?;
            draft.as_file().sync_all()?;
            waiting.upgrade().ok_or(io::ErrorKind::Interrupted)?;
            name_durably(draft, &file, replace)
        };
        match blocking(write).await {
            Ok(()) => Ok(PutResult { e_tag: None, version: None }),
            Err(cause) if !replace && cause.kind() == io::ErrorKind::AlreadyExists => {
                Err(Error::AlreadyExists { path: location.to_string(), source: cause.into() })
            }
            Err(cause) => Err(io_error(cause)),
        }
    }

    async fn put_multipart_opts(&self, location: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        let file = self.0.path_to_filesystem(location)?;
        let target = file.clone();
        let draft = blocking(move || draft_of(&target)).await.map_err(io_error)?;
        Ok(Box::new(DurableUpload { draft: Arc::new(Mutex::new(Some(draft))), file, length: 0 }))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        self.0.get_opts(location, options).await
    }

    async fn get_ranges(&self, location: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.0.get_ranges(location, ranges).await
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.0.delete_stream(locations)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.0.list(prefix)
    }

    fn list_with_offset(&self, prefix: Option<&Path>, offset: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
        self.0.list_with_offset(prefix, offset)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.0.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.0.copy_opts(from, to, options).await
    }
}

#[derive(Debug)]
struct DurableUpload {
    /// `None` once the upload has ended.
    draft: Arc<Mutex<Option<NamedTempFile>>>,
    file: PathBuf,
    length: u64,
}

#[async_trait]
impl MultipartUpload for DurableUpload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        let (draft, start) = (Arc::clone(&self.draft), self.length);
        self.length += data.content_length() as u64;
        let write = move || {
            let mut draft = draft.lock();
            let draft = draft.as_mut().ok_or(io::ErrorKind::NotFound)?;
            draft.seek(SeekFrom::Start(start))?;
            data.iter().try_for_each(|chunk| draft.write_all(chunk))
        };
        Box::pin(async { blocking(write).await.map_err(io_error) })
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let (draft, file) = (self.draft.lock().take(), self.file.clone());
        let finish = move || {
            let draft = draft.ok_or(io::ErrorKind::NotFound)?;
            draft.as_file().sync_all()?;
            name_durably(draft, &file, true)
        };
        blocking(finish).await.map_err(io_error)?;
        Ok(PutResult { e_tag: None, version: None })
    }

    async fn abort(&mut self) -> Result<()> {
        self.draft.lock().take();
        Ok(())
    }
}
