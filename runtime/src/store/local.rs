//! The local file system, made durable: `object_store`'s own is atomic, but never syncs.

use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path as LocalPath, PathBuf};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMode,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart,
};

#[derive(Debug, Default)]
pub(super) struct DurableLocal(LocalFileSystem);

impl std::fmt::Display for DurableLocal {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(out)
    }
}

pub(super) fn io_error(cause: io::Error) -> Error {
    Error::Generic { store: "file", source: cause.into() }
}

async fn blocking(work: impl FnOnce() -> io::Result<()> + Send + 'static) -> io::Result<()> {
    tokio::task::spawn_blocking(work).await?
}

fn sync_folder(folder: &LocalPath) -> io::Result<()> {
    // Windows cannot open a folder, and syncs its entries with the file.
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

/// Makes the folder that holds `file`, syncing each new folder's entry.
fn make_parent(file: &LocalPath) -> io::Result<&LocalPath> {
    let folder = file.parent().ok_or(io::ErrorKind::InvalidInput)?;
    if !folder.is_dir() {
        let above = make_parent(folder)?;
        fs::create_dir_all(folder)?;
        sync_folder(above)?;
    }
    Ok(folder)
}

fn write_durably(file: &LocalPath, content: &PutPayload, replace: bool) -> io::Result<()> {
    let folder = make_parent(file)?;
    let mut draft = tempfile::Builder::new().prefix(".medal-").make_in(folder, |path| File::create_new(path))?;
    content.iter().try_for_each(|chunk| draft.write_all(chunk))?;
    draft.as_file().sync_all()?;
    if replace { draft.persist(file) } else { draft.persist_noclobber(file) }?;
    sync_folder(folder)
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
        match blocking(move || write_durably(&file, &payload, replace)).await {
            Ok(()) => Ok(PutResult { e_tag: None, version: None }),
            Err(cause) if !replace && cause.kind() == io::ErrorKind::AlreadyExists => {
                Err(Error::AlreadyExists { path: location.to_string(), source: cause.into() })
            }
            Err(cause) => Err(io_error(cause)),
        }
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        let file = self.0.path_to_filesystem(location)?;
        let target = file.clone();
        blocking(move || make_parent(&target).map(drop)).await.map_err(io_error)?;
        Ok(Box::new(DurableUpload { upload: self.0.put_multipart_opts(location, options).await?, file }))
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

/// Synced after it gets its name, which is safe because nothing refers to the name until a later commit.
#[derive(Debug)]
struct DurableUpload {
    upload: Box<dyn MultipartUpload>,
    file: PathBuf,
}

#[async_trait]
impl MultipartUpload for DurableUpload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        self.upload.put_part(data)
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let (result, file) = (self.upload.complete().await?, self.file.clone());
        let sync = move || File::options().write(true).open(&file)?.sync_all().and(sync_folder(make_parent(&file)?));
        blocking(sync).await.map_err(io_error)?;
        Ok(result)
    }

    async fn abort(&mut self) -> Result<()> {
        self.upload.abort().await
    }
}
