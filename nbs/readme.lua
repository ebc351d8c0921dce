-- README.md stands one folder above its source, so its links and pictures go by way of nbs/.
local function from_the_top(path)
  if FORMAT:match("html") or path:match("^%a+:") or path:match("^#") then return path end
  return "nbs/" .. path
end

function Link(link) link.target = from_the_top(link.target); return link end
function Image(image) image.src = from_the_top(image.src); return image end
