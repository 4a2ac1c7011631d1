//! The classes `Router` and `RequestReader` turn httptools' callbacks into requests.
//!
//! httptools does the parsing, and calls back once for each part of a request. In Python, those
//! callbacks would cost more than reading a record does.

use std::mem::take;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyTuple};
use pyo3::{PyTraverseError, PyVisit, create_exception, intern};

use crate::route::Template;

create_exception!(native.kernels, HeadTooLarge, PyValueError);

/// These headers are lists, so their repeats are joined. For any other header, the last one counts.
const LISTS: [&[u8]; 5] =
    [b"access-control-request-headers", b"connection", b"if-match", b"if-none-match", b"prefer"];
/// Nearly every request has these headers, so the Python objects for their names are made once.
const COMMON: [&[u8]; 7] = [
    b"host",
    b"authorization",
    b"content-type",
    b"content-length",
    b"accept",
    b"accept-encoding",
    b"user-agent",
];

#[pyclass(frozen, module = "native.kernels")]
pub struct Router {
    routes: Vec<(Vec<u8>, Template, Py<PyAny>)>,
    make_request: Py<PyAny>,
    max_head_bytes: usize,
    max_body_bytes: usize,
    common_names: [Py<PyBytes>; COMMON.len()],
}

#[pymethods]
impl Router {
    #[new]
    fn new(
        routes: Vec<(String, String, Py<PyAny>)>,
        make_request: Bound<'_, PyAny>,
        max_head_bytes: usize,
        max_body_bytes: usize,
    ) -> Self {
        let compile = |(method, path, route): (String, String, _)| {
            (method.into_bytes(), Template::new(&path), route)
        };
        Self {
            routes: routes.into_iter().map(compile).collect(),
            common_names: COMMON.map(|name| PyBytes::new(make_request.py(), name).unbind()),
            make_request: make_request.unbind(),
            max_head_bytes,
            max_body_bytes,
        }
    }
}

#[derive(Default)]
struct Head {
    target: Vec<u8>,
    bytes: usize,
    /// The body must be streamed if it is chunked or large, or if the client sent `Expect`.
    streams: bool,
    names_connection: bool,
}

#[pyclass(module = "native.kernels")]
pub struct RequestReader {
    router: Py<Router>,
    events: Py<PyList>,
    enqueue: Py<PyAny>,
    #[pyo3(set)]
    parser: Option<Py<PyAny>>,
    #[pyo3(get)]
    headers: Option<Py<PyDict>>,
    #[pyo3(get)]
    pending: Option<Py<PyAny>>,
    #[pyo3(get)]
    begun: u64,
    #[pyo3(get)]
    body_bytes: usize,
    head: Head,
    body: Vec<u8>,
    is_streaming: bool,
}

#[pymethods]
impl RequestReader {
    #[new]
    fn new(router: Py<Router>, events: Py<PyList>, enqueue: Py<PyAny>) -> Self {
        let (parser, headers, pending) = (None, None, None);
        let (begun, body_bytes, head, body, is_streaming) = Default::default();
        Self {
            router,
            events,
            enqueue,
            parser,
            headers,
            pending,
            begun,
            body_bytes,
            head,
            body,
            is_streaming,
        }
    }

    #[getter]
    fn target(&self) -> &[u8] {
        &self.head.target
    }

    fn on_message_begin(&mut self, py: Python<'_>) {
        self.head = Head::default();
        self.headers = Some(PyDict::new(py).unbind());
        self.begun += 1;
    }

    fn on_url(&mut self, part: &[u8]) -> PyResult<()> {
        self.head.target.extend_from_slice(part);
        self.count(part.len())
    }

    fn on_header(&mut self, name: &[u8], value: Bound<'_, PyBytes>) -> PyResult<()> {
        self.count(name.len() + value.as_bytes().len() + b": \r\n".len())?;
        let (py, router) = (value.py(), self.router.get());
        let Some(headers) = &self.headers else { return Ok(()) }; // This header is a trailer.
        let name = match COMMON.iter().position(|common| common.eq_ignore_ascii_case(name)) {
            Some(at) => router.common_names[at].bind(py).clone(),
            None => PyBytes::new(py, &name.to_ascii_lowercase()),
        };
        let text = value.as_bytes().trim_ascii_end();
        let mut kept =
            if text == value.as_bytes() { value.clone() } else { PyBytes::new(py, text) };
        self.head.names_connection |= name.as_bytes().ends_with(b"connection");
        match name.as_bytes() {
            b"content-encoding" | b"expect" | b"transfer-encoding" => self.head.streams = true,
            b"content-length" => {
                let length = str::from_utf8(text).ok().and_then(|text| text.parse::<usize>().ok());
                self.head.streams |= length.is_none_or(|length| length > router.max_body_bytes);
            }
            list if LISTS.contains(&list) => {
                if let Some(earlier) = headers.bind(py).get_item(&name)? {
                    kept = PyBytes::new(py, &[earlier.extract()?, &b","[..], text].concat());
                }
            }
            _ => {}
        }
        headers.bind(py).set_item(name, kept)
    }

    fn on_headers_complete(&mut self, py: Python<'_>) -> PyResult<()> {
        let parser = self.parser.as_ref().ok_or_else(malformed)?.bind(py);
        if parser.call_method0(intern!(py, "should_upgrade"))?.is_truthy()? {
            return Ok(());
        }
        let method = parser.call_method0(intern!(py, "get_method"))?.cast_into::<PyBytes>()?;
        // An HTTP/1.0 client can ask for keep-alive only in a Connection header, and is refused.
        let keep_alive = parser.call_method0(intern!(py, "should_keep_alive"))?.is_truthy()?
            && !(self.head.names_connection
                && parser.call_method0("get_http_version")?.eq("1.0")?);
        let (path, query) = split_target(py, &self.head.target)?;
        let (router, mut parameters) = (self.router.get(), Vec::with_capacity(2));
        let found = router.routes.iter().find(|(wanted, template, _)| {
            wanted == method.as_bytes() && template.matches(path.as_bytes(), &mut parameters)
        });
        let route = found.filter(|_| !self.head.streams).map(|(_, _, route)| route);
        let parameters = PyTuple::new(py, parameters.iter().map(|part| PyBytes::new(py, part)))?;
        let content = route.map(|_| PyBytes::new(py, &[]));
        let parts =
            (method, &path, query, self.headers.take(), keep_alive, route, parameters, content);
        let request = router.make_request.call1(py, parts)?;
        self.is_streaming = route.is_none();
        if self.is_streaming {
            return self.events.bind(py).append(request);
        }
        self.pending = Some(request);
        Ok(())
    }

    fn on_body(&mut self, part: Bound<'_, PyBytes>) -> PyResult<()> {
        self.body_bytes += part.as_bytes().len();
        if self.is_streaming {
            return self.events.bind(part.py()).append(part);
        }
        self.body.extend_from_slice(part.as_bytes());
        Ok(())
    }

    fn on_message_complete(&mut self, py: Python<'_>) -> PyResult<()> {
        let request = self.pending.take();
        if let Some(request) = request.as_ref().filter(|_| !self.body.is_empty()) {
            request.setattr(py, intern!(py, "content"), PyBytes::new(py, &take(&mut self.body)))?;
        }
        if request.is_some() && self.events.bind(py).is_empty() {
            self.enqueue.call1(py, (request,))?;
        } else if request.is_some() || take(&mut self.is_streaming) {
            self.events.bind(py).append(request)?;
        }
        Ok(())
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.parser)
    }

    fn __clear__(&mut self) {
        self.parser = None;
    }
}

impl RequestReader {
    fn count(&mut self, bytes: usize) -> PyResult<()> {
        self.head.bytes += bytes;
        if self.head.bytes > self.router.get().max_head_bytes {
            return Err(HeadTooLarge::new_err(()));
        }
        Ok(())
    }
}

fn malformed() -> PyErr {
    PyValueError::new_err("This is not a request's target.")
}

/// Splits a request's target into its path and its query string.
fn split_target<'py>(
    py: Python<'py>,
    target: &[u8],
) -> PyResult<(Bound<'py, PyBytes>, Bound<'py, PyBytes>)> {
    let (path, query) = if target.starts_with(b"/") && !target.contains(&b'#') {
        let end = target.iter().position(|&byte| byte == b'?').unwrap_or(target.len());
        let query = PyBytes::new(py, target.get(end + 1..).unwrap_or_default());
        (PyBytes::new(py, &target[..end]), query)
    } else {
        let url = py.import("httptools")?.call_method1("parse_url", (target,))?;
        let query = url.getattr("query")?.cast_into().unwrap_or_else(|_| PyBytes::new(py, &[]));
        (url.getattr("path")?.cast_into()?, query)
    };
    if !path.as_bytes().is_ascii() {
        return Err(malformed());
    }
    Ok((path, query))
}
